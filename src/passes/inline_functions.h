#pragma once

#include <cstdint>

#include "graph/graph.h"

namespace onnxq {

enum class Inline : std::uint8_t {
  kAroundWeights,  // Calls that hold a weight or may read one.
  kAll,
};

// Replaces calls of the model's own functions by their bodies, and drops the functions that this leaves without a call.
void inline_functions(ModelGraph& model, Inline which);

}  // namespace onnxq
