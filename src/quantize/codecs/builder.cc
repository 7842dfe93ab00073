#include "quantize/codecs/builder.h"

#include <utility>

#include "base/text.h"

namespace onnxq {

ValueId Builder::value(std::string_view suffix) { return model_.values.invent(formatted("{}_{}", stem_, suffix)); }

ValueId Builder::constant(std::string_view suffix, TensorPtr tensor) {
  return model_.graph.initializers.emplace_back(Initializer{value(suffix), std::move(tensor)}).value;
}

void Builder::add(Node node) { nodes_.push_back(std::move(node)); }

ValueId Builder::op(std::string_view op_type, std::vector<ValueId> inputs, std::vector<Attribute> attributes,
                    std::string_view domain) {
  add(make_node(op_type, std::move(inputs), {value(op_type)}, std::move(attributes), domain));
  return nodes_.back().output();
}

ValueId Builder::reshape(ValueId input, const Dims& dims) {
  return op("Reshape", {input, constant("shape", make_int64s(dims))});
}

ValueId Builder::transpose(ValueId input, Dims order) {
  return op("Transpose", {input}, {ints_attribute("perm", std::move(order))});
}

ValueId Builder::cast(ValueId input, ElementType from, ElementType to) {
  if (from == to) return input;
  add(make_cast(input, value("Cast"), to));
  return nodes_.back().output();
}

void Builder::finish(ValueId result, ValueId output, std::string node_name) {
  if (nodes_.empty() || nodes_.back().output() != result) op("Identity", {result});
  nodes_.back().outputs.front() = output;
  nodes_.back().name = std::move(node_name);
}

}  // namespace onnxq
