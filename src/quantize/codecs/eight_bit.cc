#include "quantize/codecs/eight_bit.h"

#include <algorithm>
#include <array>
#include <utility>

namespace onnxq {
namespace {

constexpr std::uint8_t kCentre = 128;
// Folding Cast and Mul at load holds several float copies, which a larger weight cannot afford in WebAssembly.
constexpr std::int64_t kMostFoldedElements = std::int64_t{1} << 26;
constexpr std::int64_t kOpsetWithDequantizeAxis = 13;

// The float32 product of integer sums, in the pattern that ONNX Runtime fuses with the node that made them.
ValueId rescale(Builder& builder, ValueId sums, const QuantizedActivation& input, ValueId weight_scales) {
  const ValueId scales = builder.op("Mul", {input.scale, weight_scales});
  const ValueId product = builder.op("Mul", {builder.cast(sums, ElementType::kInt32, ElementType::kFloat), scales});
  return input.row_scales == kAbsent ? product : builder.op("Mul", {product, input.row_scales});
}

Node with_operator(Node node, std::string_view op_type, std::vector<ValueId> inputs) {
  node.op_type = op_type;
  node.domain = kMicrosoftDomain;
  node.inputs = std::move(inputs);
  while (node.inputs.back() == kAbsent) node.inputs.pop_back();
  return node;
}

}  // namespace

EightBitCodec::EightBitCodec(const CodecRequest& request)
    : weight_(request.weight),
      scheme_(request.scheme),
      prologue_(request.prologue),
      for_lstm_(!scheme_.weight_only && weight_.reader(Role::kLstm) != nullptr &&
                weight_.reader(Role::kLookup) == nullptr),
      layout_(choose_layout()) {
  const bool meets_integers = !scheme_.weight_only && (for_lstm_ || weight_.reader(Role::kProduct) != nullptr ||
                                                       weight_.reader(Role::kAttention) != nullptr);
  Int8Spec spec{.rows = weight_.channels.rows,
                .channels = weight_.channels.axis,
                .rule = meets_integers ? Int8Spec::Rule::kSignedPairs : Int8Spec::Rule::kSigned,
                .reduce_range = scheme_.reduce_range,
                .factors = request.balance.factors};
  if (is_unsigned()) spec.rule = Int8Spec::Rule::kCentred;
  if (!weight_.has_coefficients()) {
    const ValueFacts facts = request.context.probe.facts(*weight_.tensor);
    const float level = outlier_level(facts, weight_.is_learned());
    if (facts.extremes.largest_finite <= level) spec.largest = level;
  }

  Dims dims = weight_.tensor->dims;
  if (layout_ == Layout::kTransposed) {
    spec.transposed_batch = dims[dims.size() - 2];
    std::swap(dims[dims.size() - 2], dims.back());
  }
  if (scheme_.per_tensor) spec.channels_per_scale = for_lstm_ ? spec.transposed_batch : 0;
  tensors_ = request.context.encoders.int8(weight_.tensor, spec);
  codes_ = prologue_.constant("quantized", reshaped(tensors_.codes, dims));
}

// A lookup wants whole channels, an integer product wants them last. A table that has both is transposed at load.
EightBitCodec::Layout EightBitCodec::choose_layout() const {
  const bool by_rows = weight_.channels.axis == Axis::kRows;
  if (weight_.reader(Role::kLookup) != nullptr) return by_rows ? Layout::kAsStored : Layout::kTransposed;
  const bool wants_channels_last = for_lstm_ || (!scheme_.weight_only && weight_.reader(Role::kProduct) != nullptr) ||
                                   (!scheme_.weight_only && weight_.reader(Role::kAttention) != nullptr);
  return wants_channels_last && by_rows ? Layout::kTransposed : Layout::kAsStored;
}

// The shape in which channel scales broadcast over a tensor of `rank` axes whose channels come first.
Dims EightBitCodec::channel_dims(std::int64_t rank) const {
  if (layout_ == Layout::kTransposed) return {weight_.channel_count(), 1};
  Dims dims(static_cast<std::size_t>(rank), 1);
  std::int64_t count = 1;
  for (std::size_t axis = 0; count < weight_.channel_count(); ++axis) {
    dims[axis] = weight_.tensor->dims[axis];
    count *= dims[axis];
  }
  return dims;
}

// They are stored in the shape that is asked for first.
ValueId EightBitCodec::scales(const Dims& dims) {
  ValueId& value = scales_[dims];
  if (stored_scales_ == kAbsent) value = stored_scales_ = prologue_.constant("scale", reshaped(tensors_.scales, dims));
  if (value == kAbsent) value = prologue_.reshape(stored_scales_, dims);
  return value;
}

ValueId EightBitCodec::depth_major_codes() {
  if (channels_are_last()) return codes_;
  if (transposed_codes_ == kAbsent) transposed_codes_ = prologue_.transpose(codes_);
  return transposed_codes_;
}

ValueId EightBitCodec::zero_point() {
  if (zero_point_ == kAbsent) {
    const std::array code = {std::byte(is_unsigned() ? kCentre : 0)};
    zero_point_ = prologue_.constant("zero_point", make_tensor(tensors_.codes->type, {}, code));
  }
  return zero_point_;
}

ValueId EightBitCodec::to_float(Builder& builder, ValueId codes, ValueId scales) {
  ValueId levels = builder.cast(codes, tensors_.codes->type, ElementType::kFloat);
  if (is_unsigned()) levels = builder.op("Sub", {levels, prologue_.constant("centre", make_scalar(kCentre))});
  return builder.op("Mul", {levels, scales});
}

Codec::Result EightBitCodec::multiply(Builder& builder, Activations& activations, const Operand& operand) {
  const QuantizedActivation input = activations.quantize(builder, operand, scheme_.row_scales);
  const ValueId sums = builder.op("MatMulInteger", {input.codes, depth_major_codes(), input.zero_point, zero_point()});
  return {rescale(builder, sums, input, channel_scales({weight_.channel_count()})), ElementType::kFloat};
}

ValueId EightBitCodec::look_up(Builder& builder, ValueId indices) {
  ValueId row_scales = channel_scales(channel_dims(weight_.tensor->rank()));
  if (!scheme_.per_tensor) row_scales = builder.op("Gather", {row_scales, indices});
  return to_float(builder, builder.op("Gather", {codes_, indices}), row_scales);
}

ValueId EightBitCodec::unpack() {
  const Dims& dims = weight_.tensor->dims;
  if (for_lstm_) {
    return prologue_.transpose(to_float(prologue_, codes_, scales({dims[0], 1, scheme_.per_tensor ? 1 : dims[1]})),
                               {0, 2, 1});
  }
  const bool has_channel_axis =
      channels_are_last() || layout_ == Layout::kTransposed || weight_.channel_count() == dims[0];
  ValueId values = kAbsent;
  if (weight_.tensor->elements() > kMostFoldedElements && has_channel_axis &&
      prologue_.opset() >= kOpsetWithDequantizeAxis) {
    const Dims count = scheme_.per_tensor ? Dims{} : Dims{weight_.channel_count()};
    values =
        prologue_.op("DequantizeLinear",
                     {codes_, scales(count), prologue_.constant("zero_point", reshaped(tensors_.zero_points, count))},
                     {int_attribute("axis", channels_are_last() ? weight_.tensor->rank() - 1 : 0)});
  } else {
    values = to_float(
        prologue_, codes_,
        channel_scales(channels_are_last() ? Dims{weight_.channel_count()} : channel_dims(weight_.tensor->rank())));
  }
  return layout_ == Layout::kTransposed ? prologue_.transpose(values) : values;
}

// Conv(x, W, b) -> Add(rescale(ConvInteger(xq, Wq)), b). Several runtimes refuse signed filters, and all refuse a zero
// point for each channel.
bool EightBitCodec::rewrite_conv(Builder& builder, Activations& activations, const Node& conv, ElementType type) {
  if (!is_unsigned() || layout_ != Layout::kAsStored) return false;
  const QuantizedActivation input = activations.quantize(builder, {conv.input(0), type}, false);
  const ValueId sums =
      builder.op("ConvInteger", {input.codes, codes_, input.zero_point, zero_point()}, conv.attributes);
  const Dims per_filter = channel_dims(weight_.tensor->rank() - 1);
  ValueId result = builder.cast(rescale(builder, sums, input, channel_scales(per_filter)), ElementType::kFloat, type);
  if (conv.input(2) != kAbsent) result = builder.op("Add", {result, builder.reshape(conv.input(2), per_filter)});
  builder.finish(result, conv.output(), conv.name);
  return true;
}

// Attention(x, W, bias, mask, past) -> QAttention(xq, Wq, bias, xs, Ws, mask, xz, Wz, past)
bool EightBitCodec::rewrite_attention(Builder& builder, Activations& activations, const Node& attention,
                                      ElementType type) {
  const auto is_shared = [](const Attribute& attribute) {
    return attribute.name == "num_heads" || attribute.name == "unidirectional" || attribute.name == "scale" ||
           attribute.name == "mask_filter_value";
  };
  if (type != ElementType::kFloat || attention.input(2) == kAbsent || attention.input(5) != kAbsent ||
      attention.input(6) != kAbsent || !std::ranges::all_of(attention.attributes, is_shared)) {
    return false;
  }
  const QuantizedActivation input = activations.quantize(builder, {attention.input(0), type}, false);
  builder.add(with_operator(
      attention, "QAttention",
      {input.codes, depth_major_codes(), attention.input(2), input.scale, channel_scales({weight_.channel_count()}),
       attention.input(3), input.zero_point, zero_point(), attention.input(4)}));
  return true;
}

// LSTM(x, W, R, ...) -> DynamicQuantizeLSTM(x, Wq, Rq, ..., Ws, Wz, Rs, Rz)
bool EightBitCodec::rewrite_lstm(Builder& builder, const Node& lstm, EightBitCodec& input_weights,
                                 EightBitCodec& recurrence) {
  if (!input_weights.for_lstm_ || !recurrence.for_lstm_ || input_weights.is_unsigned() != recurrence.is_unsigned() ||
      lstm.int_or("layout", 0) != 0 || lstm.attribute("output_sequence") != nullptr) {
    return false;
  }
  std::vector<ValueId> inputs = lstm.inputs;
  inputs.resize(8, kAbsent);
  inputs[1] = input_weights.codes_;
  inputs[2] = recurrence.codes_;
  for (EightBitCodec* codec : {&input_weights, &recurrence}) {
    const Dims& stored = codec->weight_.tensor->dims;
    const Dims dims = codec->scheme_.per_tensor ? Dims{stored[0]} : Dims{stored[0], stored[1]};
    inputs.push_back(codec->scales(dims));
    inputs.push_back(codec->prologue_.constant("zero_point", reshaped(codec->tensors_.zero_points, dims)));
  }
  Node quantized = with_operator(lstm, "DynamicQuantizeLSTM", std::move(inputs));
  quantized.erase("layout");
  builder.add(std::move(quantized));
  return true;
}

}  // namespace onnxq
