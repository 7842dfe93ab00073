// The model as plain data. Copying it copies the graph and shares the tensors.
//
// Invariants, which the reader establishes and every pass keeps: each value has one definition (an initializer may also
// be a graph input); nodes are in topological order, counting what their subgraphs read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/values.h"
#include "tensor/tensor.h"

namespace onnxq {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

struct Dimension {
  std::int64_t size = -1;  // Negative if not fixed.
  std::string symbol;
};

// A TypeProto, as far as passes need it.
struct ValueType {
  enum class Container : std::uint8_t { kSequence, kOptional, kMap, kSparse };

  std::vector<Container> containers;  // Outermost first; empty for a plain tensor.
  // Of the innermost tensor. This is the one field that a pass may change; the writer patches it into `wire`.
  ElementType element = ElementType::kUndefined;
  std::optional<std::vector<Dimension>> shape;  // Of the innermost tensor; empty if the rank is unknown.
  std::string wire;                             // The message as read.
};

struct ValueInfo {
  ValueId value = kAbsent;
  std::optional<ValueType> type;
  std::string other_fields;
};

struct Graph;

struct Attribute {
  // The numbers of AttributeProto.AttributeType.
  enum class Type : std::uint8_t {
    kUndefined,
    kFloat,
    kInt,
    kString,
    kTensor,
    kGraph,
    kFloats,
    kInts,
    kStrings,
    kTensors,
    kGraphs,
    kSparseTensor,
    kSparseTensors,
    kTypeProto,
    kTypeProtos,
  };

  std::string name;
  Type type = Type::kUndefined;
  // A single value is a list of one.
  std::vector<float> floats;
  std::vector<std::int64_t> ints;
  std::vector<std::string> strings;
  std::vector<TensorPtr> tensors;
  std::vector<Graph> graphs;
  std::vector<SparseTensor> sparse_tensors;
  std::vector<ValueType> types;
  std::string reference;  // In a function body: the function's attribute that supplies the value.
  std::string other_fields;
};

Attribute int_attribute(std::string name, std::int64_t value);
Attribute ints_attribute(std::string name, std::vector<std::int64_t> values);
Attribute float_attribute(std::string name, float value);
Attribute string_attribute(std::string name, std::string value);
Attribute tensor_attribute(std::string name, TensorPtr value);

struct Node {
  std::string op_type;
  std::string domain;
  std::string overload;
  std::string name;  // Runtimes want the names of a graph's nodes to differ, but accept any number of empty ones.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Attribute> attributes;
  std::string other_fields;

  bool is_standard() const { return domain.empty() || domain == "ai.onnx"; }
  bool is(std::string_view standard_op) const { return op_type == standard_op && is_standard(); }
  bool is_microsoft(std::string_view op) const { return op_type == op && domain == kMicrosoftDomain; }

  // kAbsent past the end.
  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kAbsent; }
  ValueId output(std::size_t index = 0) const { return index < outputs.size() ? outputs[index] : kAbsent; }

  const Attribute* attribute(std::string_view attribute_name) const;
  Attribute* attribute(std::string_view attribute_name);
  std::int64_t int_or(std::string_view attribute_name, std::int64_t fallback) const;
  float float_or(std::string_view attribute_name, float fallback) const;
  // Adds the attribute, or replaces the one of its name.
  void set(Attribute value);
  void erase(std::string_view attribute_name);
};

struct Initializer {
  ValueId value = kAbsent;
  TensorPtr tensor;
};

struct SparseInitializer {
  ValueId value = kAbsent;
  SparseTensor tensor;
};

struct Graph {
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::vector<ValueInfo> value_info;
  std::vector<Initializer> initializers;
  std::vector<SparseInitializer> sparse_initializers;
  std::vector<Node> nodes;
  std::string other_fields;
};

// After Graph, which the default argument needs complete.
Node make_node(std::string_view op_type, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
               std::vector<Attribute> attributes = {}, std::string_view domain = {});
Node make_cast(ValueId input, ValueId output, ElementType to);

struct OpsetImport {
  std::string domain;
  std::int64_t version = 0;
  std::string other_fields;
};

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  Graph body;  // Inputs and outputs have no types, and there are no initializers.
  std::vector<Attribute> default_attributes;
  std::vector<OpsetImport> opsets;
  std::string other_fields;
};

struct ModelGraph {
  std::int64_t ir_version = 0;
  std::vector<OpsetImport> opsets;
  Graph graph;
  std::vector<Function> functions;
  Values values;
  std::string other_fields;

  // The version of `domain` that the model imports, or 0. The empty domain is the standard one.
  std::int64_t opset(std::string_view domain = {}) const;
  // Adds the import unless the domain has one.
  void import_domain(std::string_view domain, std::int64_t version);
};

// Calls `visit(graph)` for the node's own subgraphs. Works on const and mutable nodes, as those below do on graphs.
template <typename NodeType, typename Visit>
void for_each_subgraph(NodeType& node, const Visit& visit) {
  for (auto& attribute : node.attributes) {
    for (auto& subgraph : attribute.graphs) visit(subgraph);
  }
}

// Calls `visit(graph)` for `graph` and then for the subgraphs, at any depth, that it has after that call.
template <typename GraphType, typename Visit>
void for_each_graph(GraphType& graph, const Visit& visit) {
  visit(graph);
  for (auto& node : graph.nodes) {
    for_each_subgraph(node, [&](auto& subgraph) { for_each_graph(subgraph, visit); });
  }
}

// Calls `visit(node)` for every node at any depth, in order of execution: a node, then the nodes of its subgraphs.
template <typename GraphType, typename Visit>
void for_each_node(GraphType& graph, const Visit& visit) {
  for (auto& node : graph.nodes) {
    visit(node);
    for_each_subgraph(node, [&](auto& subgraph) { for_each_node(subgraph, visit); });
  }
}

// Calls `visit(name, tensor)` for every dense tensor of the model's graphs and functions. A tensor in an attribute goes
// by the name of its node's output.
template <typename Visit>
void for_each_tensor(const ModelGraph& model, const Visit& visit) {
  const auto visit_graph = [&](const Graph& graph) {
    for (const Initializer& initializer : graph.initializers) {
      visit(model.values.name(initializer.value), *initializer.tensor);
    }
    for (const Node& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        for (const TensorPtr& tensor : attribute.tensors) visit(model.values.name(node.output()), *tensor);
      }
    }
  };
  for_each_graph(model.graph, visit_graph);
  for (const Function& function : model.functions) for_each_graph(function.body, visit_graph);
}

}  // namespace onnxq
