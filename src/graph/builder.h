#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/editor.h"

namespace onnxq {

// Writes nodes, one after the other, at one place of a model.
class Builder {
 public:
  // New names start with `stem`.
  Builder(Editor& editor, Editor::Place place, std::string stem)
      : editor_(editor), place_(place), stem_(std::move(stem)) {}
  // For the nodes that are to replace `node`.
  Builder(Editor& editor, const Node& node);

  std::int64_t opset() const { return editor_.model().opset(); }
  const Graph& graph() const { return Editor::graph_of(place_); }

  ValueId value(std::string_view suffix);
  // An initializer of the main graph, where every scope sees it.
  ValueId constant(std::string_view suffix, TensorPtr tensor);
  // An initializer of the place's own graph. Runtimes infer shapes only from those, and keep them on the CPU.
  ValueId local_constant(TensorPtr tensor);
  ValueId list(const Dims& numbers) { return local_constant(make_int64s(numbers)); }
  const Node& add(Node node) { return editor_.insert(place_, std::move(node)); }

  // These add a node and return its output.
  ValueId op(std::string_view op_type, std::vector<ValueId> inputs, std::vector<Attribute> attributes = {},
             std::string_view domain = {});
  ValueId reshape(ValueId input, const Dims& dims);
  ValueId transpose(ValueId input, Dims order = {1, 0});
  // Returns `input` if the types are the same.
  ValueId cast(ValueId input, ElementType from, ElementType to);
  // For Squeeze, Unsqueeze and the reductions, whose axes are an attribute in older opsets.
  ValueId along(std::string_view op_type, ValueId input, const Dims& axes);
  ValueId slice(ValueId input, std::int64_t axis, std::int64_t start, std::int64_t end);

  // Defines `output` as `result`, in place of the node or initializer that did. The node that makes it gets
  // `node_name`.
  void finish(ValueId result, ValueId output, std::string node_name = {});

 private:
  Editor& editor_;
  Editor::Place place_;
  std::string stem_;
};

}  // namespace onnxq
