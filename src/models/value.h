// Formulas over tensors. They are plain data until a Part turns those that its outputs need into nodes, so neither the
// order in which they are written nor an unused one leaves a trace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace onnxq::models {

struct Formula;

// One result of a formula. The default is the absent optional input.
struct Value {
  std::shared_ptr<Formula> formula;
  std::size_t index = 0;

  explicit operator bool() const { return formula != nullptr; }
  Value sibling(std::size_t other) const { return {formula, other}; }
};

// An operator, a constant if it has a tensor, or an input if it has neither. Formulas are made by the functions below.
struct Formula {
  Formula() = default;
  ~Formula();
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  Node node;  // Without inputs and outputs.
  std::vector<Value> inputs;
  std::size_t results = 1;
  TensorPtr tensor;
};

Value op(std::string_view op_type, std::vector<Value> inputs, std::vector<Attribute> attributes = {},
         std::string_view domain = {}, std::size_t results = 1);
// Names the node, for --keep and for reports.
Value named(Value value, std::string node_name);

// A tensor with a name is stored under it, and once however often it is used.
Value constant(TensorPtr tensor);
Value number(double value);
Value numbers(const std::vector<float>& values);
Value integer(std::int64_t value);
Value list(const Dims& values);

Value operator+(const Value& a, const Value& b);
Value operator-(const Value& a, const Value& b);
Value operator*(const Value& a, const Value& b);
Value operator/(const Value& a, const Value& b);
// Of float32 values. A factor of 1 gives `a` itself.
Value operator*(const Value& a, double factor);

Value cast(const Value& x, ElementType to);
Value reshape(const Value& x, const Dims& dims);
Value transpose(const Value& x, Dims order);
Value unsqueeze(const Value& x, const Dims& axes);
Value concat(std::vector<Value> parts, std::int64_t axis);
Value gather(const Value& x, const Value& indices, std::int64_t axis = 0);
// Drops the axis.
Value pick(const Value& x, std::int64_t axis, std::int64_t index);
Value slice(const Value& x, std::int64_t axis, std::int64_t start, std::int64_t end = INT64_MAX);
// Along the last axis.
std::vector<Value> split(const Value& x, const Dims& sizes);
// `op_type` is a Reduce operator.
Value reduce(std::string_view op_type, const Value& x, std::int64_t axis, bool keeps_axis = false);
// A scalar.
Value size_of(const Value& x, std::int64_t axis);
// A list of one.
Value sizes_of(const Value& x, std::int64_t axis);
Value range(const Value& start, const Value& end);
// 0, 1, 2 and so on, for the steps of [batch, steps].
Value positions_of(const Value& ids);

}  // namespace onnxq::models
