#include "graph/graph.h"

#include <algorithm>
#include <utility>

namespace onnxq {
namespace {

Attribute typed_attribute(std::string name, Attribute::Type type) {
  Attribute attribute;
  attribute.name = std::move(name);
  attribute.type = type;
  return attribute;
}

std::string_view canonical_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

}  // namespace

Attribute int_attribute(std::string name, std::int64_t value) {
  Attribute attribute = typed_attribute(std::move(name), Attribute::Type::kInt);
  attribute.ints = {value};
  return attribute;
}

Attribute ints_attribute(std::string name, std::vector<std::int64_t> values) {
  Attribute attribute = typed_attribute(std::move(name), Attribute::Type::kInts);
  attribute.ints = std::move(values);
  return attribute;
}

Attribute float_attribute(std::string name, float value) {
  Attribute attribute = typed_attribute(std::move(name), Attribute::Type::kFloat);
  attribute.floats = {value};
  return attribute;
}

Attribute string_attribute(std::string name, std::string value) {
  Attribute attribute = typed_attribute(std::move(name), Attribute::Type::kString);
  attribute.strings.push_back(std::move(value));
  return attribute;
}

Attribute tensor_attribute(std::string name, TensorPtr value) {
  Attribute attribute = typed_attribute(std::move(name), Attribute::Type::kTensor);
  attribute.tensors.push_back(std::move(value));
  return attribute;
}

const Attribute* Node::attribute(std::string_view attribute_name) const {
  const auto found = std::ranges::find(attributes, attribute_name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

Attribute* Node::attribute(std::string_view attribute_name) {
  const auto found = std::ranges::find(attributes, attribute_name, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

// Writers that follow proto3 leave out a value of zero, so an attribute without a value is zero.
std::int64_t Node::int_or(std::string_view attribute_name, std::int64_t fallback) const {
  const Attribute* found = attribute(attribute_name);
  if (found == nullptr) return fallback;
  return found->ints.empty() ? 0 : found->ints.front();
}

float Node::float_or(std::string_view attribute_name, float fallback) const {
  const Attribute* found = attribute(attribute_name);
  if (found == nullptr) return fallback;
  return found->floats.empty() ? 0 : found->floats.front();
}

void Node::set(Attribute value) {
  if (Attribute* existing = attribute(value.name)) {
    *existing = std::move(value);
  } else {
    attributes.push_back(std::move(value));
  }
}

void Node::erase(std::string_view attribute_name) {
  std::erase_if(attributes, [&](const Attribute& candidate) { return candidate.name == attribute_name; });
}

Node make_node(std::string_view op_type, std::vector<ValueId> inputs, std::vector<ValueId> outputs,
               std::vector<Attribute> attributes, std::string_view domain) {
  Node node;
  node.op_type = op_type;
  node.domain = domain;
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  node.attributes = std::move(attributes);
  return node;
}

Node make_cast(ValueId input, ValueId output, ElementType to) {
  return make_node("Cast", {input}, {output}, {int_attribute("to", static_cast<std::int64_t>(to))});
}

std::int64_t ModelGraph::opset(std::string_view domain) const {
  for (const OpsetImport& import : opsets) {
    if (canonical_domain(import.domain) == canonical_domain(domain)) return import.version;
  }
  return 0;
}

void ModelGraph::import_domain(std::string_view domain, std::int64_t version) {
  const auto is_domain = [&](const OpsetImport& import) {
    return canonical_domain(import.domain) == canonical_domain(domain);
  };
  if (std::ranges::none_of(opsets, is_domain)) opsets.push_back({std::string(domain), version, {}});
}

}  // namespace onnxq
