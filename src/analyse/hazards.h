// The weights and values that rounding would harm out of proportion to the bytes that it saves.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analyse/weights.h"
#include "graph/graph.h"
#include "graph/usage.h"

namespace onnxq {

struct Hazard {
  std::string_view reason;     // Why the weight should not be quantized; empty if it may be.
  bool needs_float32 = false;  // Float16 will not do for it either.
  // It is multiplied by an input of the model whose features, to judge by the weight, differ widely in size.
  // Balancing cures that, so a mode that quantizes may overlook the reason.
  bool has_uneven_input = false;
};

struct Hazards {
  std::vector<Hazard> of_weights;
  std::vector<bool> needs_float32;  // For each value: whatever makes or reads it must compute in float32.
};

// Reads only samples of the weights.
Hazards find_hazards(const ModelGraph& model, const Usage& usage, std::span<const Weight> weights);

}  // namespace onnxq
