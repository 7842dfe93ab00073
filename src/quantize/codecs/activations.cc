#include "quantize/codecs/activations.h"

namespace onnxq {
namespace {

constexpr std::int64_t kOpsetWithAxesAsInput = 18;
// Keeps the scale of a row of zeros, and its inverse, finite.
constexpr float kLeastRowScale = 1e-20F;

ValueId row_magnitudes(Builder& builder, ValueId matrix) {
  const ValueId magnitudes = builder.op("Abs", {matrix});
  const ValueId largest = builder.opset() >= kOpsetWithAxesAsInput
                              ? builder.op("ReduceMax", {magnitudes, builder.constant("axes", make_int64s(Dims{-1}))})
                              : builder.op("ReduceMax", {magnitudes}, {ints_attribute("axes", {-1})});
  // onnxruntime 1.20.1 leaves a negative axis of an empty tensor unreduced. Otherwise this changes nothing.
  const ValueId column =
      builder.op("Gather", {largest, builder.constant("first", make_int64s(Dims{0}))}, {int_attribute("axis", -1)});
  return builder.op("Add", {column, builder.constant("least", make_scalar(kLeastRowScale))});
}

}  // namespace

ValueId Activations::balanced(Builder& builder, const Operand& operand, ElementType type) {
  if (operand.inverse_factors == kAbsent) return builder.cast(operand.value, operand.type, type);
  ValueId& result = balanced_[{operand.value, operand.inverse_factors, type}];
  if (result != kAbsent) return result;
  const ValueId value = builder.cast(operand.value, operand.type, type);
  return result = builder.op("Mul", {value, builder.cast(operand.inverse_factors, ElementType::kFloat, type)});
}

QuantizedActivation Activations::quantize(Builder& builder, const Operand& operand, bool by_row) {
  QuantizedActivation& result = quantized_[{operand.value, operand.inverse_factors, by_row}];
  if (result.codes != kAbsent) return result;

  ValueId value = balanced(builder, operand, ElementType::kFloat);
  if (by_row) {
    result.row_scales = row_magnitudes(builder, value);
    value = builder.op("Mul", {value, builder.op("Reciprocal", {result.row_scales})});
  }
  result.codes = builder.value("input_quantized");
  result.scale = builder.value("input_scale");
  result.zero_point = builder.value("input_zero_point");
  builder.add(make_node("DynamicQuantizeLinear", {value}, {result.codes, result.scale, result.zero_point}));
  return result;
}

}  // namespace onnxq
