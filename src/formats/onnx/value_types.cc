#include "formats/onnx/value_types.h"

#include <optional>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "formats/onnx/fields.h"
#include "graph/limits.h"

namespace onnxq {
namespace {

std::optional<ValueType::Container> container_of(field::Number number) {
  if (number == field::type::kSequence) return ValueType::Container::kSequence;
  if (number == field::type::kOptional) return ValueType::Container::kOptional;
  if (number == field::type::kMap) return ValueType::Container::kMap;
  if (number == field::type::kSparseTensor) return ValueType::Container::kSparse;
  return std::nullopt;
}

bool holds_tensor(field::Number number) {
  return number == field::type::kTensor || number == field::type::kSparseTensor;
}

// Within the message of `container`: the field of the element type, or of the TypeProto that leads to it.
field::Number inner_field(field::Number container) {
  return container == field::type::kMap ? field::type::kMapValue : field::type::kElement;
}

std::vector<Dimension> read_shape(Message shape) {
  std::vector<Dimension> dimensions;
  while (shape.next()) {
    if (shape.number() != field::shape::kDimension) continue;
    Dimension& dimension = dimensions.emplace_back();
    for (Message message = shape.message("dimension"); message.next();) {
      if (message.number() == field::shape::kSize) dimension.size = message.integer();
      if (message.number() == field::shape::kSymbol) dimension.symbol = message.text();
    }
  }
  return dimensions;
}

void read_type(Message message, ValueType& type) {
  while (message.next()) {
    const field::Number number = message.number();
    const auto container = container_of(number);
    if (!container && !holds_tensor(number)) continue;
    if (container) type.containers.push_back(*container);
    if (type.containers.size() > limits::kNesting) {
      fail_damaged(formatted("a type is nested more than {} deep", limits::kNesting));
    }
    for (Message inner = message.message("type"); inner.next();) {
      if (inner.number() == inner_field(number) && holds_tensor(number)) {
        type.element = static_cast<ElementType>(static_cast<std::int32_t>(inner.integer()));
      } else if (inner.number() == inner_field(number)) {
        read_type(inner.message("type"), type);
      } else if (inner.number() == field::type::kShape && holds_tensor(number)) {
        type.shape = read_shape(inner.message("shape"));
      }
    }
  }
}

std::string with_element(Message message, ElementType element) {
  std::string wire;
  while (message.next()) {
    const field::Number number = message.number();
    if (!container_of(number) && !holds_tensor(number)) {
      message.keep(wire);
      continue;
    }
    std::string body;
    for (Message inner = message.message("type"); inner.next();) {
      if (inner.number() != inner_field(number)) {
        inner.keep(body);
      } else if (holds_tensor(number)) {
        protozero::pbf_writer(body).add_int32(inner.number(), static_cast<std::int32_t>(element));
      } else {
        protozero::pbf_writer(body).add_string(inner.number(), with_element(inner.message("type"), element));
      }
    }
    protozero::pbf_writer(wire).add_string(number, body);
  }
  return wire;
}

std::string plain_tensor_wire(const ValueType& type) {
  std::string tensor;
  protozero::pbf_writer(tensor).add_int32(field::type::kElement, static_cast<std::int32_t>(type.element));
  if (type.shape) {
    std::string shape;
    for (const Dimension& dimension : *type.shape) {
      std::string body;
      if (dimension.size >= 0) protozero::pbf_writer(body).add_int64(field::shape::kSize, dimension.size);
      if (!dimension.symbol.empty()) protozero::pbf_writer(body).add_string(field::shape::kSymbol, dimension.symbol);
      protozero::pbf_writer(shape).add_string(field::shape::kDimension, body);
    }
    protozero::pbf_writer(tensor).add_string(field::type::kShape, shape);
  }
  std::string wire;
  protozero::pbf_writer(wire).add_string(field::type::kTensor, tensor);
  return wire;
}

}  // namespace

ValueType read_value_type(const Message& holder) {
  ValueType type;
  type.wire = holder.text();
  read_type(holder.message("type"), type);
  return type;
}

std::string value_type_wire(const ValueType& type) {
  if (type.element == ElementType::kUndefined) return type.wire;
  if (type.wire.empty()) return plain_tensor_wire(type);
  const BytesPtr bytes = memory_bytes(type.wire);
  WireSource source(*bytes);
  return with_element({source, {0, source.size()}, "type"}, type.element);
}

}  // namespace onnxq
