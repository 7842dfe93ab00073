#pragma once

#include <vector>

#include "analyse/roles.h"
#include "graph/graph.h"

namespace onnxq {

// The role that each value's contents end up in, once they have been moved about and passed into and out of subgraphs:
// kExact if any reader needs that, else kLinear, else kTerm, which a model's output counts as, else kShapeOnly.
class FinalRoles {
 public:
  explicit FinalRoles(const ModelGraph& model);

  // Of the values that are given to one input of a node.
  Role of(const Node& node, std::size_t input) const;
  // Of being an output of a graph, whatever else reads the value.
  Role as_output(ValueId value) const { return as_output_[value]; }

 private:
  Role of_outputs(const Node& node) const;
  void trace(const Graph& graph, Role role_of_outputs);

  std::vector<Role> final_roles_;
  std::vector<Role> as_output_;
};

}  // namespace onnxq
