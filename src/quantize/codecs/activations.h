#pragma once

#include <map>
#include <tuple>

#include "graph/builder.h"

namespace onnxq {

// The left operand of a product.
struct Operand {
  ValueId value = kAbsent;
  ElementType type = ElementType::kFloat;
  ValueId inverse_factors = kAbsent;  // A float32 vector to multiply it by first, if the weight is balanced.
};

struct QuantizedActivation {
  ValueId codes = kAbsent;
  ValueId scale = kAbsent;
  ValueId zero_point = kAbsent;
  ValueId row_scales = kAbsent;  // What each row of the product must be multiplied by, if rows were scaled.
};

// Prepares the activations of one graph at run time, each only once however many products read it.
class Activations {
 public:
  // `operand` in `type`, with its factors applied.
  ValueId balanced(Builder& builder, const Operand& operand, ElementType type);

  // DynamicQuantizeLinear has one scale for the whole tensor, so one large row leaves the others few levels. With
  // `by_row`, every row is first divided by its largest magnitude.
  QuantizedActivation quantize(Builder& builder, const Operand& operand, bool by_row);

 private:
  std::map<std::tuple<ValueId, ValueId, ElementType>, ValueId> balanced_;
  std::map<std::tuple<ValueId, ValueId, bool>, QuantizedActivation> quantized_;
};

}  // namespace onnxq
