#include "models/value.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace onnxq::models {

// In a loop, since recursion through a deep model could use up the stack.
Formula::~Formula() {
  while (!inputs.empty()) {
    const Value last = std::move(inputs.back());
    inputs.pop_back();
    if (last.formula.use_count() == 1)
      std::ranges::move(std::exchange(last.formula->inputs, {}), std::back_inserter(inputs));
  }
}

Value op(std::string_view op_type, std::vector<Value> inputs, std::vector<Attribute> attributes,
         std::string_view domain, std::size_t results) {
  auto formula = std::make_shared<Formula>();
  formula->node = make_node(op_type, {}, {}, std::move(attributes), domain);
  formula->inputs = std::move(inputs);
  while (!formula->inputs.empty() && !formula->inputs.back()) formula->inputs.pop_back();
  formula->results = results;
  return {std::move(formula)};
}

Value named(Value value, std::string node_name) {
  value.formula->node.name = std::move(node_name);
  return value;
}

Value constant(TensorPtr tensor) {
  auto formula = std::make_shared<Formula>();
  formula->tensor = std::move(tensor);
  return {std::move(formula)};
}

Value number(double value) { return constant(make_scalar(static_cast<float>(value))); }
Value numbers(const std::vector<float>& values) { return constant(make_floats({std::ssize(values)}, values)); }
Value list(const Dims& values) { return constant(make_int64s(values)); }

Value integer(std::int64_t value) {
  return constant(make_tensor(ElementType::kInt64, {}, std::as_bytes(std::span(&value, 1))));
}

Value operator+(const Value& a, const Value& b) { return op("Add", {a, b}); }
Value operator-(const Value& a, const Value& b) { return op("Sub", {a, b}); }
Value operator*(const Value& a, const Value& b) { return op("Mul", {a, b}); }
Value operator/(const Value& a, const Value& b) { return op("Div", {a, b}); }
Value operator*(const Value& a, double factor) { return factor == 1 ? a : a * number(factor); }

Value cast(const Value& x, ElementType to) {
  return op("Cast", {x}, {int_attribute("to", static_cast<std::int64_t>(to))});
}

Value reshape(const Value& x, const Dims& dims) { return op("Reshape", {x, list(dims)}); }
Value transpose(const Value& x, Dims order) { return op("Transpose", {x}, {ints_attribute("perm", std::move(order))}); }
Value unsqueeze(const Value& x, const Dims& axes) { return op("Unsqueeze", {x, list(axes)}); }

Value concat(std::vector<Value> parts, std::int64_t axis) {
  return op("Concat", std::move(parts), {int_attribute("axis", axis)});
}

Value gather(const Value& x, const Value& indices, std::int64_t axis) {
  return op("Gather", {x, indices}, {int_attribute("axis", axis)});
}

Value pick(const Value& x, std::int64_t axis, std::int64_t index) { return gather(x, integer(index), axis); }

Value slice(const Value& x, std::int64_t axis, std::int64_t start, std::int64_t end) {
  return op("Slice", {x, list({start}), list({end}), list({axis})});
}

std::vector<Value> split(const Value& x, const Dims& sizes) {
  std::vector<Value> parts = {op("Split", {x, list(sizes)}, {int_attribute("axis", -1)}, {}, sizes.size())};
  while (parts.size() < sizes.size()) parts.push_back(parts.front().sibling(parts.size()));
  return parts;
}

Value reduce(std::string_view op_type, const Value& x, std::int64_t axis, bool keeps_axis) {
  return op(op_type, {x, list({axis})}, {int_attribute("keepdims", keeps_axis ? 1 : 0)});
}

Value size_of(const Value& x, std::int64_t axis) { return pick(op("Shape", {x}), 0, axis); }
Value sizes_of(const Value& x, std::int64_t axis) { return gather(op("Shape", {x}), list({axis})); }
Value range(const Value& start, const Value& end) { return op("Range", {start, end, integer(1)}); }
Value positions_of(const Value& ids) { return range(integer(0), size_of(ids, 1)); }

}  // namespace onnxq::models
