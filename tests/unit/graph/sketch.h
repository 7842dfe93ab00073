// Small graphs as text, for the tests of the editor, of shapes and of the passes.
#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace onnxq {

// One statement a line; `;` ends a line too.
//
//   x: float32[n, 4]              an input
//   k = int64[2] 0 -1             an initializer; with fewer numbers than elements, the last one repeats
//   y, z = Split(x, k) axis=1     a node, with attributes such as 1, 0.5 or [1,0]; `ms.` is com.microsoft
//   y = If(c) {                   the then branch follows; then `} else {` and `}`
//   return y, z
ModelGraph sketch(std::string_view text, std::int64_t opset = 17);

// How a value of the main graph is computed, as in "Add(x, Mul(x, 2))", with attributes and small constants.
std::string formula(const ModelGraph& model, std::string_view name);

// The operators of all nodes in order of execution, separated by spaces.
std::string operators(const ModelGraph& model);

}  // namespace onnxq
