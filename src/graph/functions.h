#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "graph/graph.h"

namespace onnxq {

// Finds the function that a node calls. The model's list of functions must not change while this lives.
class FunctionIndex {
 public:
  explicit FunctionIndex(const ModelGraph& model);
  // An index into ModelGraph::functions.
  std::optional<std::size_t> callee(const Node& node) const;

 private:
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, std::size_t> indices_;
};

// Throws an Error if a function calls itself, or if expanding the calls would pass the limits of size or nesting.
void check_calls(const ModelGraph& model);

}  // namespace onnxq
