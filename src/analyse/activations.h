// What the graph says about an activation without running it.
#pragma once

#include <cstdint>
#include <optional>

#include "graph/usage.h"

namespace onnxq {

struct Norm {
  TensorPtr gain;
  TensorPtr bias;  // Null if there is none.
};

// The norm over `width` channels that `activation` comes from, fused or spelled out in arithmetic.
std::optional<Norm> find_norm(const Usage& usage, ValueId activation, std::int64_t width);

// Whether `activation` comes from a rectifier or a gate such as GELU, whose rows differ widely in size.
bool follows_nonlinearity(const Usage& usage, ValueId activation);

// A fused attention, or the product of a softmax with the values.
bool is_attention(const Usage& usage, const Node* node);
// Whether `activation` is the result of one, with its heads merged.
bool follows_attention(const Usage& usage, ValueId activation);

}  // namespace onnxq
