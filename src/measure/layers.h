// What `verify` and `tune` need to know of a model's graph.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

// Names a value in a way that holds for a model and for its variants.
struct ValuePath {
  std::vector<std::string> branches;  // Such as "then_branch", for each If around the value.
  std::string name;

  auto operator<=>(const ValuePath&) const = default;
};

// A node that multiplies by a weight or looks rows up in one.
struct Layer {
  ValuePath result;
  std::string name;  // The node's, else its result's.
  std::string op_type;
  std::string weight;
  Dims weight_shape;
};

// Those of the main graph and of If branches at any depth, in the order of execution.
std::vector<Layer> find_layers(const ModelGraph& model);

// For each input that indexes stored tables, the number of rows of the shortest.
std::map<std::string, std::int64_t> index_limits(const ModelGraph& model);

}  // namespace onnxq
