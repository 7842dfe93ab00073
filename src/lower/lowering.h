// Spells the operators of graph/raised.h as a target runs them best. docs/optimize.md gives the measurements.
#pragma once

#include <string_view>
#include <vector>

#include "lower/optimize.h"
#include "options/target.h"
#include "passes/pass_context.h"

namespace onnxq {

struct Lowering {
  Lowering(PassContext& pass_context, const TargetTraits& target_traits)
      : context(pass_context), target(target_traits) {}

  // The nodes go after `node`, where the sweep simplifies them.
  Builder builder_for(const Node& node) const;
  // Notes for the summary whether the target has the fused operators, and returns that.
  bool fuses(std::string_view pattern) const;

  PassContext& context;
  const TargetTraits& target;
  std::vector<ReorderedWeight> reordered;
};

// Each replaces the node, and returns true.
bool lower_norm(Lowering& lowering, const Node& node);
bool lower_activation(Lowering& lowering, const Node& node);
bool lower_rotary(Lowering& lowering, const Node& node);
bool lower_attention(Lowering& lowering, const Node& node);
// Replaces a FusedConv that adds a fourth input, and returns whether it did.
bool lower_fused_conv(Lowering& lowering, const Node& node);

// The size of one axis, as a list of one.
ValueId axis_size(Builder& builder, ValueId value, std::int64_t axis);
ValueId concatenate(Builder& builder, std::vector<ValueId> parts, std::int64_t axis = 0);

// Between [batch, heads, steps, width] and [batch, steps, heads * width]. `merge_heads` undoes a split if it can.
ValueId split_heads(Builder& builder, ValueId merged, std::int64_t heads, std::int64_t width);
ValueId merge_heads(PassContext& context, Builder& builder, ValueId split, const Node& reader);
// Whether merge_heads() takes no Transpose.
bool was_split(PassContext& context, ValueId split, const Node& reader);

}  // namespace onnxq
