#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

struct Use {
  const Node* node = nullptr;
  std::size_t input = 0;
};

// Who makes and who reads each value, in all scopes. The model must not change while this lives.
class Usage {
 public:
  explicit Usage(const ModelGraph& model);

  // Null for an input or an initializer.
  const Node* producer(ValueId value) const { return producers_[value]; }
  // In order of execution.
  std::span<const Use> readers(ValueId value) const {
    return std::span(uses_).subspan(first_use_[value], first_use_[value + 1] - first_use_[value]);
  }
  // Of the model or of a subgraph.
  bool is_output(ValueId value) const { return outputs_[value]; }
  bool is_in_subgraph(const Node& node) const;
  // Null unless the value is always this tensor.
  const TensorPtr& constant(ValueId value) const { return constants_[value]; }

 private:
  std::span<const Node> main_nodes_;
  std::vector<const Node*> producers_;
  std::vector<std::size_t> first_use_;
  std::vector<Use> uses_;
  std::vector<bool> outputs_;
  std::vector<TensorPtr> constants_;
};

}  // namespace onnxq
