#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace onnxq {

// The first with 4-bit types, and with blocks in DequantizeLinear.
inline constexpr std::int64_t kOpsetWithBlocks = 21;

// Moves a model of opset 13 or later up to that. It stays as it is if one of its operators has changed its meaning
// since.
void move_to_opset_with_blocks(ModelGraph& model);

}  // namespace onnxq
