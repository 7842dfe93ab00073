#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/error.h"
#include "graph/graph.h"
#include "graph/limits.h"

namespace onnxq {

[[noreturn]] inline void fail_expansion() {
  fail_input("expanding the model's functions passes the limits of size or nesting", "the file is probably damaged");
}

// Counts roughly the memory of what expansion makes and writes out, which a small file can multiply without bound.
class ExpansionBudget {
 public:
  void charge(std::uint64_t bytes) {
    charged_ += bytes;
    if (charged_ > limits::kExpandedBytes) fail_expansion();
  }

  // These leave out the names of values, and the nodes of subgraphs.
  void charge(const Node& node) {
    charge(sizeof node + node.op_type.size() + node.domain.size() + node.overload.size() + node.name.size() +
           node.other_fields.size());
    for (const Attribute& attribute : node.attributes) charge(attribute);
  }

  void charge(const Attribute& attribute) {
    charge(sizeof attribute + attribute.name.size() + attribute.reference.size() + attribute.other_fields.size() +
           std::span(attribute.floats).size_bytes() + std::span(attribute.ints).size_bytes());
    for (const std::string& text : attribute.strings) charge(sizeof(std::string) + text.size());
    for (const ValueType& type : attribute.types) charge(type);
    for (const TensorPtr& tensor : attribute.tensors) charge(tensor);
    for (const SparseTensor& tensor : attribute.sparse_tensors) charge(tensor);
    for (const Graph& graph : attribute.graphs) {
      charge(sizeof graph + graph.other_fields.size());
      for (const auto* infos : {&graph.inputs, &graph.outputs, &graph.value_info}) {
        for (const ValueInfo& info : *infos) {
          charge(sizeof info + info.other_fields.size());
          if (info.type) charge(*info.type);
        }
      }
      for (const Initializer& initializer : graph.initializers) charge(initializer.tensor);
      for (const SparseInitializer& initializer : graph.sparse_initializers) charge(initializer.tensor);
    }
  }

 private:
  void charge(const ValueType& type) {
    charge(sizeof type + type.wire.size() + (type.shape ? std::span(*type.shape).size_bytes() : 0));
  }

  void charge(const TensorPtr& tensor) {
    if (!tensor) return;
    charge(sizeof(Tensor) + tensor->name.size() + tensor->other_fields.size());
    for (const BytesPtr& bytes : {tensor->bytes, tensor->typed_fields}) {
      if (bytes && bytes->in_memory() != nullptr) charge(bytes->size());
    }
  }

  void charge(const SparseTensor& tensor) {
    charge(tensor.other_fields.size());
    charge(tensor.values);
    charge(tensor.indices);
  }

  std::uint64_t charged_ = 0;
};

}  // namespace onnxq
