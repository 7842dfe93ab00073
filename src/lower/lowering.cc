#include "lower/lowering.h"

#include <algorithm>
#include <utility>

#include "graph/shape_rules.h"

namespace onnxq {
namespace {

const Dims kSwapHeadsAndSteps = {0, 2, 1, 3};

// The [batch, steps, heads, width] that `value` is the Transpose of, or kAbsent.
ValueId untransposed(PassContext& context, ValueId value, const Node& reader) {
  const Node* transpose = context.made_by(value, "Transpose", reader);
  return transpose != nullptr && permutation(*transpose, 4) == kSwapHeadsAndSteps ? transpose->input(0) : kAbsent;
}

// Some models transpose query, key and value together, and then take each from the last axis.
const Node* slice_of_transposed(PassContext& context, ValueId value, const Node& reader) {
  const Node* slice = context.made_by(value, "Slice", reader);
  if (slice == nullptr || untransposed(context, slice->input(0), reader) == kAbsent) return nullptr;
  const auto axes = context.shapes.setting(*slice, "axes", 3);
  return axes == Dims{3} || axes == Dims{-1} ? slice : nullptr;
}

}  // namespace

Builder Lowering::builder_for(const Node& node) const {
  return {context.editor, Editor::after(node), context.editor.model().values.name(node.output())};
}

bool Lowering::fuses(std::string_view pattern) const {
  if (!target.fused_operators) return context.decline(pattern, "the target has no operator for it");
  context.editor.model().import_domain(kMicrosoftDomain, 1);
  context.count(pattern);
  return true;
}

ValueId axis_size(Builder& builder, ValueId value, std::int64_t axis) {
  return builder.op("Gather", {builder.op("Shape", {value}), builder.list({axis})});
}

ValueId concatenate(Builder& builder, std::vector<ValueId> parts, std::int64_t axis) {
  return builder.op("Concat", std::move(parts), {int_attribute("axis", axis)});
}

ValueId split_heads(Builder& builder, ValueId merged, std::int64_t heads, std::int64_t width) {
  return builder.transpose(builder.op("Reshape", {merged, builder.list({0, 0, heads, width})}), kSwapHeadsAndSteps);
}

bool was_split(PassContext& context, ValueId split, const Node& reader) {
  return untransposed(context, split, reader) != kAbsent || slice_of_transposed(context, split, reader) != nullptr;
}

ValueId merge_heads(PassContext& context, Builder& builder, ValueId split, const Node& reader) {
  const std::int64_t width = context.shapes.fixed_size(split, 1) * context.shapes.fixed_size(split, 3);
  ValueId steps_first = untransposed(context, split, reader);
  if (const Node* slice = slice_of_transposed(context, split, reader)) {
    std::vector<ValueId> inputs = slice->inputs;
    inputs.front() = untransposed(context, inputs.front(), reader);
    steps_first = builder.op("Slice", std::move(inputs), slice->attributes);
  }
  if (steps_first == kAbsent) steps_first = builder.transpose(split, kSwapHeadsAndSteps);
  if (const Node* reshape = context.made_by(steps_first, "Reshape", reader)) {
    const SymbolicShape* before = context.shapes.shape(reshape->input(0));
    const SymbolicShape* after = context.shapes.shape(steps_first);
    if (before != nullptr && after != nullptr && after->size() == 4 &&
        *before == SymbolicShape{(*after)[0], (*after)[1], {width}})
      return reshape->input(0);
  }
  return builder.op("Reshape", {steps_first, builder.list({0, 0, width})});
}

}  // namespace onnxq
