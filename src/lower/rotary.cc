// RotaryEmbedding looks its angles up in tables. It is given those that the model computes for this run, one row for
// each step of each sequence. So any positions and any scaling of frequencies stay right, and no length is too long.
#include "lower/lowering.h"

namespace onnxq {
namespace {

ValueId spell_out(Builder& builder, const Node& node, std::int64_t width) {
  const std::int64_t turned = node.int_or("turned", 0);
  const ValueId x = builder.slice(node.input(0), 3, 0, turned);
  const ValueId upper = builder.op("Neg", {builder.slice(x, 3, turned / 2, turned)});
  const ValueId crossed = concatenate(builder, {upper, builder.slice(x, 3, 0, turned / 2)}, 3);
  const ValueId straight = builder.op("Mul", {x, node.input(1)});
  const ValueId result = builder.op("Add", {straight, builder.op("Mul", {crossed, node.input(2)})});
  return turned == width ? result : concatenate(builder, {result, builder.slice(node.input(0), 3, turned, width)}, 3);
}

ValueId fuse(PassContext& context, Builder& builder, const Node& node) {
  const ValueId x = node.input(0);
  const std::int64_t heads = context.shapes.fixed_size(x, 1);
  const std::int64_t width = context.shapes.fixed_size(x, 3);
  const std::int64_t half = node.int_or("turned", 0) / 2;

  const ValueId batch = axis_size(builder, x, 0);
  const ValueId steps = axis_size(builder, x, 2);
  const ValueId rows = builder.along("Squeeze", builder.op("Mul", {batch, steps}), {0});
  const auto integer = [&](std::int64_t value) { return builder.along("Squeeze", builder.list({value}), {0}); };
  const ValueId counted = builder.op("Range", {integer(0), rows, integer(1)});
  const ValueId positions = builder.op("Reshape", {counted, concatenate(builder, {batch, steps})});
  const auto table = [&](ValueId angles) {
    const ValueId first_half = builder.slice(angles, context.shapes.rank(angles) - 1, 0, half);
    const ValueId shape = concatenate(builder, {batch, builder.list({1}), steps, builder.list({half})});
    return builder.op("Reshape", {builder.op("Expand", {first_half, shape}), builder.list({-1, half})});
  };
  const ValueId cos = table(node.input(1));
  const ValueId sin = table(node.input(2));
  const ValueId turned = builder.op(
      "RotaryEmbedding", {merge_heads(context, builder, x, node), positions, cos, sin},
      {int_attribute("num_heads", heads), int_attribute("rotary_embedding_dim", 2 * half)}, kMicrosoftDomain);
  return split_heads(builder, turned, heads, width);
}

}  // namespace

bool lower_rotary(Lowering& lowering, const Node& node) {
  constexpr std::int64_t kOpsetWithRange = 11;
  PassContext& context = lowering.context;
  Builder builder = lowering.builder_for(node);
  const bool fuses = builder.opset() >= kOpsetWithRange
                         ? lowering.fuses("rotary embedding")
                         : context.decline("rotary embedding", "the model's opset is older than 11");
  return context.replace(
      node, builder,
      fuses ? fuse(context, builder, node) : spell_out(builder, node, context.shapes.fixed_size(node.input(0), 3)));
}

}  // namespace onnxq
