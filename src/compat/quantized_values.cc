#include "compat/quantized_values.h"

#include <array>
#include <unordered_set>
#include <utility>

namespace onnxq::compat {
namespace {

Node make_dequantize(const QuantizedValue& form, ValueId result) {
  return make_node("DequantizeLinear", {form.codes, form.scale, form.zero_point}, {result});
}

}  // namespace

const QuantizedValue* QuantizedValues::find(ValueId value) const {
  const auto found = forms_.find(value);
  return found == forms_.end() ? nullptr : &found->second;
}

QuantizedValue QuantizedValues::store(ValueId value, const Int8Tensors& tensors, const Dims& dims,
                                      const Dims& scale_dims) {
  return {.codes = editor_.store(value, "_quantized", reshaped(tensors.codes, dims)),
          .scale = editor_.store(value, "_scale", reshaped(tensors.scales, scale_dims)),
          .zero_point = editor_.store(value, "_zero_point", reshaped(tensors.zero_points, scale_dims)),
          .is_signed = tensors.codes->type == ElementType::kInt8,
          .has_one_scale = tensors.scales->elements() == 1};
}

QuantizedValue QuantizedValues::quantize(ValueId value, const Request& request) {
  if (const QuantizedValue* known = find(value)) return *known;

  const Weight* weight = editor_.weight(value);
  if (weight == nullptr) {
    const QuantizedValue form{.codes = editor_.derive(value, "_quantized"),
                              .scale = editor_.derive(value, "_scale"),
                              .zero_point = editor_.derive(value, "_zero_point"),
                              .origin = QuantizedValue::Origin::kActivation,
                              .is_dynamic = true};
    editor_.emit_beside(value, make_node("DynamicQuantizeLinear", {value}, {form.codes, form.scale, form.zero_point}));
    return forms_[value] = form;
  }

  const Tensor& source = *weight->stored;
  const std::int64_t rows = source.elements() / (source.dims.empty() ? 1 : source.dims.back());
  const Int8Spec spec{
      .rows = rows,
      .channels = weight->transposed ? Axis::kRows : Axis::kColumns,
      .channels_per_scale = request.per_channel ? 1 : 0,
      .rule = request.is_signed ? Int8Spec::Rule::kOnnxRuntimeSigned : Int8Spec::Rule::kOnnxRuntimeUnsigned,
      .reduce_range = request.reduce_range,
      .transposed_batch = weight->transposed ? rows : 0};
  const Dims dims = weight->dims();
  const Int8Tensors tensors = editor_.encoders().int8(weight->stored, spec);
  return forms_[value] = store(value, tensors, dims, request.per_channel ? Dims{dims.back()} : Dims{});
}

QuantizedValue QuantizedValues::quantize_for_lstm(ValueId value) {
  const auto known = lstm_forms_.find(value);
  if (known != lstm_forms_.end() || forms_.contains(value)) {
    editor_.warn(value, "an LSTM shares this weight; the old script fails or scrambles it");
  }
  if (known != lstm_forms_.end()) return known->second;

  const TensorPtr& source = editor_.weight(value)->stored;
  const std::int64_t directions = source->dims[0];
  const std::int64_t gates = source->dims[1];
  const bool per_channel = editor_.settings().per_channel;
  const Int8Tensors tensors = editor_.encoders().int8(source, {.rows = directions * gates,
                                                               .channels = Axis::kRows,
                                                               .channels_per_scale = per_channel ? 1 : gates,
                                                               .rule = Int8Spec::Rule::kOnnxRuntimeSigned,
                                                               .reduce_range = editor_.settings().reduce_range,
                                                               .transposed_batch = gates});
  return lstm_forms_[value] = store(value, tensors, {directions, source->dims[2], gates},
                                    per_channel ? Dims{directions, gates} : Dims{directions});
}

ValueId QuantizedValues::dequantize_for_lstm(ValueId value) {
  const QuantizedValue form = quantize_for_lstm(value);
  ValueId& result = lstm_floats_[value];
  if (result != kAbsent) return result;

  const std::array<std::int64_t, 3> column{editor_.weight(value)->stored->dims[0], -1, 1};
  const ValueId shape = editor_.store(form.scale, "_shape", make_int64s(column));
  const ValueId codes = editor_.derive(form.codes, "_rows");
  const ValueId scale = editor_.derive(form.scale, "_rows");
  const ValueId zero_point = editor_.derive(form.zero_point, "_rows");
  editor_.emit_first(value, make_node("Transpose", {form.codes}, {codes}, {ints_attribute("perm", {0, 2, 1})}));
  editor_.emit_first(value, make_node("Reshape", {form.scale, shape}, {scale}));
  editor_.emit_first(value, make_node("Reshape", {form.zero_point, shape}, {zero_point}));
  result = editor_.derive(value, "_dequantized");
  emit_float_arithmetic(value, codes, scale, zero_point, result);
  return result;
}

void QuantizedValues::emit_float_arithmetic(ValueId weight, ValueId codes, ValueId scale, ValueId zero_point,
                                            ValueId result) {
  const ValueId float_codes = editor_.derive(codes, "_float");
  const ValueId float_zero = editor_.derive(zero_point, "_float");
  const ValueId steps = editor_.derive(codes, "_steps");
  const ValueId product = editor_.weight(weight)->is_half() ? editor_.derive(codes, "_scaled") : result;
  editor_.emit_first(weight, make_cast(codes, float_codes, ElementType::kFloat));
  editor_.emit_first(weight, make_cast(zero_point, float_zero, ElementType::kFloat));
  editor_.emit_first(weight, make_node("Sub", {float_codes, float_zero}, {steps}));
  editor_.emit_first(weight, make_node("Mul", {steps, scale}, {product}));
  if (product != result) editor_.emit_first(weight, make_cast(product, result, ElementType::kHalf));
}

// The float value is always emitted too, and is removed with the dead code if nothing reads it.
void QuantizedValues::move_codes(Node& node, const QuantizedValue& input) {
  const ValueId result = node.output();
  QuantizedValue form = input;
  form.origin = QuantizedValue::Origin::kMoved;
  form.codes = editor_.derive(result, "_quantized");
  forms_[result] = form;

  // Here the old script has no answer to match, and the original node loses nothing.
  const bool stays_exact = form.is_dynamic && editor_.in_main_graph();
  Node in_float = stays_exact ? make_node(node.op_type, node.inputs, {result}, node.attributes)  //
                              : make_dequantize(form, result);
  node.inputs[0] = input.codes;
  node.outputs[0] = form.codes;
  editor_.emit(std::move(node));
  editor_.emit(std::move(in_float));
}

void QuantizedValues::read_as_float(ValueId value, bool noticed) {
  if (lstm_forms_.contains(value) && editor_.is_local(value)) {
    editor_.warn(value, "an LSTM shares this weight; the old script fails or scrambles it");
  }
  const QuantizedValue* form = find(value);
  if (form == nullptr || form->origin == QuantizedValue::Origin::kActivation) return;
  Reads& reads = reads_[value];
  (noticed && editor_.is_local(value) ? reads.noticed : reads.unnoticed) = true;

  if (form->origin == QuantizedValue::Origin::kWeight) {
    if (reads.noticed && !form->has_one_scale && integer_ops_ && !editor_.weight(value)->is_half()) {
      editor_.warn(value, "it has a scale for each channel and is also read in float; the old script fails on it");
    }
  } else if (form->is_dynamic && editor_.in_main_graph()) {
    editor_.warn(value, "this Transpose of a quantized activation stays in float; the old script fails on it");
  }
}

void QuantizedValues::finish(Graph& graph) {
  for (const ValueInfo& output : graph.outputs) read_as_float(output.value);

  std::unordered_set<ValueId> replaced;
  for (const Initializer& initializer : graph.initializers) {
    const ValueId value = initializer.value;
    const auto reads = reads_.find(value);
    if (reads == reads_.end() || !reads->second.noticed) continue;
    replaced.insert(value);
    const QuantizedValue& form = forms_.at(value);
    if (integer_ops_ && form.has_one_scale && !editor_.weight(value)->is_half()) {
      editor_.emit_first(value, make_dequantize(form, value));
    } else {
      emit_float_arithmetic(value, form.codes, form.scale, form.zero_point, value);
    }
  }
  const auto is_replaced = [&](const auto& holder) { return replaced.contains(holder.value); };
  std::erase_if(graph.initializers, is_replaced);
  std::erase_if(graph.inputs, is_replaced);

  if (!editor_.in_main_graph()) return;
  for (const auto& [value, reads] : reads_) {
    if (!reads.noticed && forms_.at(value).origin == QuantizedValue::Origin::kMoved) {
      editor_.warn(value, "it is dequantized for a reader that the old script overlooks, and then fails on");
    }
  }
}

}  // namespace onnxq::compat
