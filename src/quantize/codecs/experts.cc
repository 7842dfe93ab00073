#include "quantize/codecs/experts.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "quantize/codecs/block_spec.h"

namespace onnxq {
namespace {

constexpr auto kSharedAttributes =
    std::to_array<std::string_view>({"k", "activation_type", "activation_alpha", "activation_beta", "swiglu_fusion",
                                     "swiglu_limit", "normalize_routing_weights"});

// [experts, 2 * inner, width] and [experts, width, inner]. Older files state the last two axes the other way round.
bool has_packable_form(const Node& moe, const Usage& usage, int block_size) {
  const TensorPtr& first = usage.constant(moe.input(kFirstExperts));
  const TensorPtr& second = usage.constant(moe.input(kSecondExperts));
  if (!first || !second || first->rank() != 3 || second->rank() != 3 || first->type != ElementType::kFloat)
    return false;
  const Attribute* activation = moe.attribute("activation_type");
  const auto is_shared = [](const Attribute& attribute) {
    return std::ranges::count(kSharedAttributes, attribute.name) > 0 ||
           (attribute.name == "use_sparse_mixer" && attribute.ints == Dims{0});
  };
  return activation != nullptr && activation->strings == std::vector<std::string>{"swiglu"} &&
         moe.int_or("swiglu_fusion", 0) == 1 && std::ranges::all_of(moe.attributes, is_shared) &&
         moe.input(kSecondExperts + 2) == kAbsent && first->dims[1] == 2 * second->dims[2] &&
         first->dims[2] == second->dims[1] && first->dims[2] % block_size == 0 && second->dims[2] % block_size == 0;
}

}  // namespace

bool suits_packed_experts(const Weight& weight, const Usage& usage, int block_size) {
  return !weight.readers.empty() && std::ranges::all_of(weight.readers, [&](const Reader& reader) {
    return reader.role == Role::kExperts && has_packable_form(*reader.node, usage, block_size);
  });
}

PackedExperts pack_experts(const CodecRequest& request) {
  const BlockTensors tensors = encode_blocks(request);
  const Dims& dims = request.weight.tensor->dims;
  Builder prologue = request.prologue;
  const auto store = [&](std::string_view suffix, const TensorPtr& tensor) {
    return prologue.constant(suffix, reshaped(tensor, {dims[0], dims[1], tensor->elements() / (dims[0] * dims[1])}));
  };
  return {store("packed", tensors.codes), store("packed_scales", tensors.wide_scales), request.scheme.bits(),
          request.scheme.block_size};
}

bool rewrite_experts(Builder& builder, const Node& moe, const PackedExperts& first, const PackedExperts& second) {
  if (first.bits == 0 || first.bits != second.bits || first.block_size != second.block_size) return false;
  Node quantized = moe;
  quantized.op_type = "QMoE";
  quantized.inputs = {moe.input(0), moe.input(1), first.codes,   first.scales,
                      moe.input(3), second.codes, second.scales, moe.input(5)};
  if (quantized.inputs.back() == kAbsent) quantized.inputs.pop_back();
  quantized.set(int_attribute("expert_weight_bits", first.bits));
  quantized.set(int_attribute("block_size", first.block_size));
  builder.add(std::move(quantized));
  return true;
}

}  // namespace onnxq
