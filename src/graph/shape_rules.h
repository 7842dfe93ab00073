#pragma once

#include <optional>
#include <vector>

#include "graph/shapes.h"

namespace onnxq {

// The shapes of the node's first outputs, as far as their ranks are known. The node may be invalid in any way.
std::vector<SymbolicShape> output_shapes(Shapes& shapes, const Node& node);

// What a Slice takes of one axis.
struct Cut {
  Size start;
  Size length;
  std::int64_t step = 1;
};

// One for each axis of a Slice's input; empty if its rank, the axes or the steps are not known.
std::optional<std::vector<Cut>> cuts_of(Shapes& shapes, const Node& slice);

// The axes that a Shape node gives.
std::optional<SymbolicShape> measured_axes(Shapes& shapes, const Node& node);

}  // namespace onnxq
