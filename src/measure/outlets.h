#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/editor.h"

namespace onnxq {

// Makes float32 values into outputs of the model, from within If branches too. Such an output is empty after a run
// that did not take its branch. Nothing leaves the body of a loop.
class Outlets {
 public:
  struct Branch {
    std::string name;  // Of the attribute.
    const Graph* graph = nullptr;
  };

  explicit Outlets(Editor& editor) : editor_(editor) {}

  // The subgraphs of `node` that values can leave. A subgraph must be listed here before its values are exposed.
  std::vector<Branch> branches(const Node& node);
  // Returns the model's output.
  ValueId expose(ValueId value);

 private:
  Editor& editor_;
  std::unordered_map<const Graph*, const Node*> owners_;
};

// A float32 tensor of any shape.
ValueInfo float_port(ValueId value);
Attribute cast_to(ElementType type);

}  // namespace onnxq
