// Lets a caller read the results of a model's layers, and change what the rest of the graph sees of them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "measure/layers.h"

namespace onnxq {

// A new input and a new output of the model, both float32. The output is the layer's own result, and is empty after a
// run that did not take its branch.
struct Tap {
  std::string input;
  std::string output;
};

// What the rest of the graph reads.
enum class TapKind : std::uint8_t {
  kAdd,      // The sum of the result and the tap's input.
  kReplace,  // The tap's input alone.
};

// A tap for each of `values` that the model computes. A variant may lack some: fusing nodes removes those between them.
std::vector<std::optional<Tap>> add_taps(ModelGraph& model, std::span<const ValuePath> values, TapKind kind);

}  // namespace onnxq
