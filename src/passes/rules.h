// The rules that hold for every target. PassContext says what a rule promises; each has a file of its name.
#pragma once

#include "passes/pass_context.h"

namespace onnxq {

// Drops a node that returns its input: Identity, Dropout, a Cast to the same type, a Slice of everything, x * 1.
bool drop_needless(PassContext& context, const Node& node);

// Joins a Transpose with the one before it and a Reshape with those before it, and makes a Reshape's shape a constant.
bool join_rearrangements(PassContext& context, const Node& node);

// BatchNormalization(Conv(x, W, b)) -> Conv(x, W', b'), and Conv(x, g * v / |v|) -> Conv(x, v').
bool fold_into_conv(PassContext& context, const Node& node);

// These make the operators of graph/raised.h. Each is given the last node of a match.
bool raise_norm(PassContext& context, const Node& node);
bool raise_activation(PassContext& context, const Node& node);
bool raise_rotary(PassContext& context, const Node& node);
bool raise_attention(PassContext& context, const Node& node);

}  // namespace onnxq
