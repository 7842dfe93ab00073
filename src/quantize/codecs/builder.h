#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

// Appends nodes to a list, and constants to the main graph, where every scope sees them.
class Builder {
 public:
  // New names start with `stem`.
  Builder(ModelGraph& model, std::vector<Node>& nodes, std::string stem)
      : model_(model), nodes_(nodes), stem_(std::move(stem)) {}

  std::int64_t opset() const { return model_.opset(); }

  ValueId value(std::string_view suffix);
  ValueId constant(std::string_view suffix, TensorPtr tensor);
  void add(Node node);

  // These add a node and return its output.
  ValueId op(std::string_view op_type, std::vector<ValueId> inputs, std::vector<Attribute> attributes = {},
             std::string_view domain = {});
  ValueId reshape(ValueId input, const Dims& dims);
  ValueId transpose(ValueId input, Dims order = {1, 0});
  // Returns `input` if the types are the same.
  ValueId cast(ValueId input, ElementType from, ElementType to);

  // Makes `result` go by the name of `output`, and gives the node that makes it `node_name`.
  void finish(ValueId result, ValueId output, std::string node_name = {});

 private:
  ModelGraph& model_;
  std::vector<Node>& nodes_;
  std::string stem_;
};

}  // namespace onnxq
