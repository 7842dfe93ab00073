#include "quantize/codecs/block_spec.h"

namespace onnxq {

ElementType block_scale_type(const CodecRequest& request) {
  const Tensor& tensor = *request.weight.tensor;
  const bool halves =
      tensor.type == ElementType::kHalf || suits_half(request.context.probe.facts(tensor).extremes.largest_finite);
  return halves ? ElementType::kHalf : ElementType::kFloat;
}

BlockTensors encode_blocks(const CodecRequest& request, std::int64_t spare_channels) {
  const Scheme& scheme = request.scheme;
  const ElementType scale_type = block_scale_type(request);
  const bool searches = !scheme.rtn && scheme.storage != Scheme::Storage::kQ8;
  return request.context.encoders.blocks(
      request.weight.tensor, {.rows = request.weight.channels.rows,
                              .channels = request.weight.channels.axis,
                              .bits = scheme.bits(),
                              .block_size = scheme.block_size,
                              .symmetric = scheme.symmetric,
                              .rule = searches ? BlockSpec::Rule::kSearch : BlockSpec::Rule::kRound,
                              .scale_type = scale_type,
                              .factors = request.balance.factors,
                              .importance = request.balance.importance,
                              .hessian = request.balance.hessian,
                              .spare_channels = spare_channels,
                              .mean = searches && scale_type == ElementType::kHalf ? request.balance.mean : nullptr,
                              .first_refined = request.refined.first,
                              .refined = request.refined.count});
}

}  // namespace onnxq
