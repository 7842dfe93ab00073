// Blocks of 4 or 8 bits in the standard's own form: DequantizeLinear of constants, ahead of a MatMul. Runtimes that
// have a kernel for it join the two.
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "quantize/codecs/block_spec.h"

namespace onnxq {
namespace {

constexpr auto kUint4 = static_cast<ElementType>(21);

TensorPtr retyped(const TensorPtr& bytes, ElementType type, Dims dims) {
  auto tensor = std::make_shared<Tensor>(*bytes);
  tensor->type = type;
  tensor->dims = std::move(dims);
  return tensor;
}

class StandardBlockCodec final : public Codec {
 public:
  explicit StandardBlockCodec(const CodecRequest& request)
      : weight_(request.weight), prologue_(request.prologue), is_refined_(request.refined.count > 0) {
    const Scheme& scheme = request.scheme;
    const BlockTensors tensors = encode_blocks(request);
    const std::int64_t channels = weight_.channel_count() + request.refined.count;
    const Dims by_block = {channels, weight_.depth() / scheme.block_size};
    const ElementType type = scheme.bits() == 4 ? kUint4 : ElementType::kUint8;
    TensorPtr zero_points = tensors.zero_points;
    if (!zero_points) {
      const auto size = static_cast<std::size_t>(ceil_div(by_block[0] * by_block[1] * scheme.bits(), 8));
      zero_points = make_tensor(type, by_block, std::vector(size, std::byte(scheme.bits() == 4 ? 0x88 : 0x80)));
    }
    const TensorPtr& scales = request.context.settings.computes_in_half() ? tensors.scales : tensors.wide_scales;
    rows_ = prologue_.op("DequantizeLinear",
                         {prologue_.constant("quantized", retyped(tensors.codes, type, {channels, weight_.depth()})),
                          prologue_.constant("scales", reshaped(scales, by_block)),
                          prologue_.constant("zero_points", retyped(zero_points, type, by_block))},
                         {int_attribute("axis", 1), int_attribute("block_size", scheme.block_size)});
    rows_ = prologue_.cast(rows_, scales->type, ElementType::kFloat);
    columns_ = prologue_.transpose(rows_);
  }

  Result multiply(Builder& builder, Activations& activations, const Operand& operand) override {
    return {builder.op("MatMul", {activations.balanced(builder, operand, ElementType::kFloat), columns_})};
  }

  ValueId look_up(Builder& builder, ValueId indices) override { return builder.op("Gather", {own_rows(), indices}); }

  ValueId unpack() override {
    return weight_.channels.axis == Axis::kRows ? own_rows() : prologue_.transpose(own_rows());
  }

 private:
  // Without the refinements.
  ValueId own_rows() { return is_refined_ ? prologue_.slice(rows_, 0, 0, weight_.channel_count()) : rows_; }

  const Weight& weight_;
  Builder prologue_;
  bool is_refined_;
  ValueId rows_ = kAbsent;  // [channels, depth], in float32.
  ValueId columns_ = kAbsent;
};

}  // namespace

std::unique_ptr<Codec> make_standard_block_codec(const CodecRequest& request) {
  return std::make_unique<StandardBlockCodec>(request);
}

}  // namespace onnxq
