// The operators that onnxruntime's dynamic quantizer rewrites. Each rule returns false, having changed nothing, if its
// node should stay as it is.
#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "compat/quantized_values.h"
#include "compat/steps.h"
#include "graph/types.h"

namespace onnxq::compat {
namespace {

// Whether the node has between `least` and `most` inputs, the first `least` of them present, and between one
// and `outputs` outputs.
bool has_shape(const Node& node, std::size_t least, std::size_t most, std::size_t outputs = 1) {
  if (node.output() == kAbsent || node.outputs.size() > outputs) return false;
  if (node.inputs.size() < least || node.inputs.size() > most) return false;
  return std::ranges::count(std::span(node.inputs).first(least), kAbsent) == 0;
}

// For each value, whether it is float32 and stands where a weight would, yet is none. Empty if there is no such value.
std::vector<bool> find_computed_kernels(ScriptEditor& editor) {
  const bool of_products = editor.settings().nodes.op_types.contains(std::string(kComputedMatMul));
  std::vector<ValueId> kernels;
  for_each_node(editor.model().graph, [&](const Node& node) {
    if ((node.is("Conv") || (of_products && node.is("MatMul"))) && editor.weight(node.input(1)) == nullptr)
      kernels.push_back(node.input(1));
  });
  if (kernels.empty()) return {};
  const std::vector<InferredType> types = infer_types(editor.model());
  std::vector<bool> is_float(types.size());
  for (const ValueId kernel : kernels) is_float[kernel] = types[kernel].element == ElementType::kFloat;
  return is_float;
}

class EightBitRewriter {
 public:
  EightBitRewriter(ScriptEditor& editor, bool integer_ops)
      : editor_(editor),
        settings_(editor.settings()),
        integer_ops_(integer_ops),
        untyped_(find_untyped(editor.model())),
        float_kernels_(find_computed_kernels(editor)),
        forms_(editor, integer_ops) {}

  bool run() {
    const auto on_node = [&](const Node& node) {
      if (is_chosen(node) && rewrite(node)) return true;
      for (const ValueId input : node.inputs) forms_.read_as_float(input);
      return false;
    };
    editor_.walk(on_node, [&](Graph& graph) { forms_.finish(graph); });
    return !forms_.empty();
  }

 private:
  bool is_chosen(const Node& node) const {
    const auto has_graph = [](const Attribute& attribute) { return !attribute.graphs.empty(); };
    return std::ranges::count(kEightBitOperators, node.op_type) != 0 &&
           std::ranges::none_of(node.attributes, has_graph) && !settings_.blocks(node.op_type) &&
           settings_.nodes.allows(node.op_type, node.name) && (settings_.nodes.in_subgraphs || editor_.in_main_graph());
  }

  bool rewrite(Node node) {
    if (node.is("MatMul")) return matmul(node);
    if (node.is("Conv")) return conv(node);
    if (node.is("Gather")) return gather(node);
    if (node.is("Transpose")) return transpose(node);
    if (node.is("LSTM")) return lstm(node);
    if (node.is_microsoft("Attention")) return attention(node);
    if (node.is_microsoft("EmbedLayerNormalization")) return embed_layer_normalization(node);
    return false;
  }

  // The weight `value` if it has a rank in the range and may be quantized, else null.
  const Weight* quantizable(ValueId value, std::int64_t least_rank, std::int64_t most_rank = 64) {
    const Weight* weight = editor_.weight(value);
    if (weight == nullptr || weight->stored->rank() < least_rank || weight->stored->rank() > most_rank) return nullptr;
    return editor_.accepts(value, /*halve_range=*/true) ? weight : nullptr;
  }

  Request chosen(bool per_channel) const {
    return {settings_.weight_type == WeightType::kQInt8, per_channel, settings_.reduce_range};
  }

  // Whether an integer operator can read `weight`, and be followed by float32 arithmetic.
  bool suits_integer_op(ValueId value, const Weight& weight) {
    if (weight.is_half()) {
      editor_.warn(value,
                   "a float16 weight gets a float32 scale and is dequantized at load; the old script mostly fails");
    }
    return integer_ops_ && !weight.is_half();
  }

  // Whether `value` has, or can be given, a form with one scale, and unsigned codes unless `may_be_signed`.
  bool suits_as_activation(ValueId value, bool may_be_signed = false) {
    const QuantizedValue* form = forms_.find(value);
    if (form == nullptr) return editor_.weight(value) == nullptr || quantizable(value, 0) != nullptr;
    if (form->has_one_scale && (may_be_signed || !form->is_signed)) return true;
    editor_.warn(value, "a later reader cannot use its quantized form and stays in float; the old script fails");
    return false;
  }

  // Stores the weight quantized, for a node that goes on reading it in float.
  void quantize_weight_only(ValueId value, const Request& request) {
    forms_.quantize(value, request);
    forms_.replace_weight(value);
  }

  bool keep_in_float(Node& node) {
    for (const ValueId input : node.inputs) forms_.read_as_float(input, /*noticed=*/false);
    editor_.emit(std::move(node));
    return true;
  }

  // The old script quantizes some operators only where it knows that their input is float.
  bool has_typed_input(const Node& node) {
    if (!is_untyped(node.input(0))) return true;
    for (const ValueId input : node.inputs) {
      editor_.keep(input, "--compat leaves an operator alone if a custom one hides its input's type");
    }
    return false;
  }

  bool is_untyped(ValueId value) const { return value < untyped_.size() && untyped_[value]; }

  void warn_of_saturation(ValueId weight, const QuantizedValue& form) {
    if (!form.is_signed || settings_.reduce_range) return;
    editor_.warn(weight,
                 "full-range int8 weights can saturate on x86 processors without VNNI, as the old script's do; "
                 "--reduce_range avoids that, and so does leaving out --compat");
  }

  // result = Mul(Cast(op(Xq, Wq, Xz, Wz)), Mul(Xs, Ws))
  void emit_integer_product(const Node& node, std::string_view op_type, const QuantizedValue& x,
                            const QuantizedValue& w, ValueId result) {
    const ValueId sums = editor_.derive(node.output(), "_output_quantized");
    const ValueId float_sums = editor_.derive(sums, "_cast_output");
    const ValueId scale = editor_.derive(sums, "_scales_mul");
    editor_.emit_for(node, "_quant",
                     make_node(op_type, {x.codes, w.codes, x.zero_point, w.zero_point}, {sums}, node.attributes));
    editor_.emit(make_cast(sums, float_sums, ElementType::kFloat));
    editor_.emit(make_node("Mul", {x.scale, w.scale}, {scale}));
    editor_.emit(make_node("Mul", {float_sums, scale}, {result}));
  }

  bool matmul(Node& node) {
    if (!has_shape(node, 2, 2)) return false;
    const ValueId b = node.input(1);
    if (editor_.weight(b) == nullptr && settings_.nodes.op_types.contains(std::string(kComputedMatMul)))
      return with_computed_kernel(node, "MatMulInteger");
    const Weight* weight = quantizable(b, 1);
    if (weight == nullptr) return false;

    const std::int64_t rank = weight->stored->rank();
    if (settings_.per_channel && rank == 1) {
      editor_.warn(b, "a weight of rank 1 has no channels and gets one scale; the old script fails on it");
    }
    const Request request = chosen(settings_.per_channel && rank > 1);
    const QuantizedValue* known = forms_.find(b);
    const bool is_signed = known != nullptr ? known->is_signed : request.is_signed;
    const bool has_one_scale =
        known != nullptr ? known->has_one_scale : !request.per_channel || weight->dims().back() == 1;
    const bool runs = rank <= 2 || has_one_scale;
    if (!runs) {
      editor_.warn(b, "it is dequantized at load, as MatMulInteger refuses the old script's zero points above rank 2");
    }
    if (!runs || !suits_integer_op(b, *weight) || !suits_as_activation(node.input(0), is_signed)) {
      quantize_weight_only(b, request);
      return keep_in_float(node);
    }

    if (is_untyped(node.output())) {
      editor_.warn(node.output(), "a custom operator hides this MatMul's type; the old script fails on it");
    }
    const QuantizedValue x = forms_.quantize(node.input(0));
    const QuantizedValue w = forms_.quantize(b, request);
    warn_of_saturation(b, w);
    emit_integer_product(node, "MatMulInteger", x, w, node.output());
    return true;
  }

  // onnxruntime quantizes a kernel that is no initializer as it does an activation.
  bool with_computed_kernel(const Node& node, std::string_view integer_op) {
    const ValueId kernel = node.input(1);
    if (!integer_ops_ || kernel >= float_kernels_.size() || !float_kernels_[kernel]) return false;
    if (node.input(2) != kAbsent) {
      editor_.warn(kernel, "a Conv with a bias and a computed kernel stays in float; the old script fails on it");
      return false;
    }
    if (!suits_as_activation(node.input(0)) || !suits_as_activation(kernel)) return false;
    const QuantizedValue x = forms_.quantize(node.input(0));
    emit_integer_product(node, integer_op, x, forms_.quantize(kernel), node.output());
    return true;
  }

  bool conv(Node& node) {
    if (!has_shape(node, 2, 3) || !has_typed_input(node)) return false;
    const ValueId kernel = node.input(1);
    if (editor_.weight(kernel) == nullptr) return with_computed_kernel(node, "ConvInteger");
    const Weight* weight = quantizable(kernel, 3);
    if (weight == nullptr) return false;
    const Request request = chosen(/*per_channel=*/false);
    if (!suits_integer_op(kernel, *weight) || !suits_as_activation(node.input(0)) ||
        !suits_as_activation(kernel, /*may_be_signed=*/true)) {
      quantize_weight_only(kernel, request);
      return keep_in_float(node);
    }

    const QuantizedValue x = forms_.quantize(node.input(0));
    const QuantizedValue w = forms_.quantize(kernel, request);
    if (w.is_signed) {
      editor_.warn(kernel,
                   "ConvInteger with int8 weights, as the old script writes it, does not load in onnxruntime 1.20.1 or "
                   "Transformers.js 2 and 3; uint8 weights do");
    }
    const ValueId bias = node.input(2);
    const ValueId y = node.output();
    const ValueId product = bias == kAbsent ? y : editor_.derive(y, "quant_scaled_output");
    emit_integer_product(node, "ConvInteger", x, w, product);
    if (bias == kAbsent) return true;

    if (!editor_.is_local(kernel)) {
      editor_.warn(kernel, "a Conv with a bias reads this weight from a subgraph; the old script fails on it");
    }
    Dims along_channels(weight->stored->dims.size(), 1);
    along_channels[1] = -1;
    const ValueId shape = editor_.store(y, "_bias_reshape_shape", make_int64s(along_channels));
    const ValueId shaped_bias = editor_.derive(y, "_bias_reshape_output");
    forms_.read_as_float(bias, /*noticed=*/false);
    editor_.emit(make_node("Reshape", {bias, shape}, {shaped_bias}));
    editor_.emit(make_node("Add", {product, shaped_bias}, {y}));
    return true;
  }

  bool gather(Node& node) {
    const ValueId table = node.input(0);
    const Weight* weight = has_shape(node, 2, 2) ? quantizable(table, 1) : nullptr;
    if (weight == nullptr) return false;
    if (!suits_integer_op(table, *weight) || !suits_as_activation(table, /*may_be_signed=*/true)) {
      quantize_weight_only(table, {});
      return keep_in_float(node);
    }
    forms_.move_codes(node, forms_.quantize(table));
    return true;
  }

  bool transpose(Node& node) {
    const QuantizedValue* form = has_shape(node, 1, 1) ? forms_.find(node.input(0)) : nullptr;
    const Weight* weight = editor_.weight(node.input(0));
    if (form == nullptr || !form->has_one_scale || !integer_ops_ || (weight != nullptr && weight->is_half()))
      return false;
    forms_.move_codes(node, *form);
    return true;
  }

  bool lstm(Node& node) {
    if (node.inputs.size() < 3 || node.inputs.size() > 8 || !has_typed_input(node)) return false;
    const Weight* w = quantizable(node.inputs[1], 3, 3);
    const Weight* r = quantizable(node.inputs[2], 3, 3);
    if (w == nullptr || r == nullptr) return false;

    const bool batch_first = node.int_or("layout", 0) != 0;
    if (batch_first) {
      editor_.warn(node.inputs[1], "an LSTM with layout 1 computes in float; the old script drops the layout");
    }
    if (batch_first || !suits_integer_op(node.inputs[1], *w)) {
      for (const std::size_t i : {1, 2}) node.inputs[i] = forms_.dequantize_for_lstm(node.inputs[i]);
      return keep_in_float(node);
    }

    std::vector<ValueId> inputs = node.inputs;
    inputs.resize(8, kAbsent);
    for (const std::size_t i : {0, 3, 5, 6, 7}) forms_.read_as_float(inputs[i], /*noticed=*/i == 0);
    for (const std::size_t i : {1, 2}) {
      if (!editor_.is_local(inputs[i])) {
        editor_.warn(inputs[i], "an LSTM reads this weight from a subgraph; the old script fails on it");
      }
      const QuantizedValue form = forms_.quantize_for_lstm(inputs[i]);
      warn_of_saturation(inputs[i], form);
      inputs[i] = form.codes;
      inputs.insert(inputs.end(), {form.scale, form.zero_point});
    }
    node.erase("layout");
    emit_microsoft(node, "DynamicQuantizeLSTM", std::move(inputs));
    return true;
  }

  bool attention(Node& node) {
    const ValueId qkv = node.input(1);
    if (node.attribute("qkv_hidden_sizes") != nullptr) {
      editor_.keep(qkv, "--compat leaves Attention with qkv_hidden_sizes alone");
      return false;
    }
    const Weight* weight = has_shape(node, 2, 7, /*outputs=*/2) ? quantizable(qkv, 2, 2) : nullptr;
    if (weight == nullptr) return false;

    const bool fits = node.input(2) != kAbsent && node.input(5) == kAbsent && node.input(6) == kAbsent &&
                      node.int_or("do_rotary", 0) == 0 && node.int_or("past_present_share_buffer", 0) == 0 &&
                      node.attribute("rotary_embedding_dim") == nullptr;
    if (!fits) {
      editor_.warn(qkv, "QAttention cannot do what this Attention does, so it computes in float; the old script errs");
    }
    const Request request = chosen(settings_.per_channel);
    if (!fits || !suits_integer_op(qkv, *weight) || !suits_as_activation(node.input(0))) {
      quantize_weight_only(qkv, request);
      return keep_in_float(node);
    }

    const QuantizedValue x = forms_.quantize(node.input(0));
    const QuantizedValue w = forms_.quantize(qkv, request);
    warn_of_saturation(qkv, w);
    for (const std::size_t i : {2, 4}) forms_.read_as_float(node.input(i), /*noticed=*/false);
    emit_microsoft(
        node, "QAttention",
        {x.codes, w.codes, node.input(2), x.scale, w.scale, node.input(3), x.zero_point, w.zero_point, node.input(4)});
    return true;
  }

  bool embed_layer_normalization(Node& node) {
    if (node.inputs.size() < 7 || node.inputs.size() > 9) return false;
    // The word, position and segment tables, gamma and beta. Only the third is optional.
    const std::array operands{node.inputs[2], node.inputs[3], node.inputs[4], node.inputs[5], node.inputs[6]};
    if (node.outputs.size() > 2) {
      for (const ValueId operand : operands) editor_.keep(operand, "--compat leaves it alone with a third output");
      return false;
    }
    const Weight* words = quantizable(operands[0], 2, 2);
    if (words == nullptr) return false;

    const bool fits =
        node.input(8) == kAbsent && node.output(1) != kAbsent && node.attribute("mask_index_type") == nullptr;
    if (!fits) {
      editor_.warn(operands[0], "QEmbedLayerNormalization lacks a feature in use, so float does; the old script errs");
    }
    const auto suits = [&](ValueId operand) { return operand == kAbsent || suits_as_activation(operand); };
    if (!fits || !suits_integer_op(operands[0], *words) || !std::ranges::all_of(operands, suits)) {
      for (const ValueId operand : operands) {
        if (quantizable(operand, 1) != nullptr) quantize_weight_only(operand, {});
      }
      return keep_in_float(node);
    }

    std::vector<ValueId> inputs(18, kAbsent);
    for (const std::size_t i : {0, 1, 7}) inputs[i] = node.input(i);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] == kAbsent) continue;
      const QuantizedValue form = forms_.quantize(operands[i]);
      inputs[2 + i] = form.codes;
      inputs[8 + i] = form.scale;
      inputs[13 + i] = form.zero_point;
    }
    emit_microsoft(node, "QEmbedLayerNormalization", std::move(inputs));
    return true;
  }

  void emit_microsoft(const Node& node, std::string_view op_type, std::vector<ValueId> inputs) {
    editor_.emit_for(node, "_quant",
                     make_node(op_type, std::move(inputs), node.outputs, node.attributes, kMicrosoftDomain));
  }

  ScriptEditor& editor_;
  const Settings& settings_;
  bool integer_ops_;
  std::vector<bool> untyped_;
  std::vector<bool> float_kernels_;
  QuantizedValues forms_;
};

}  // namespace

bool rewrite_eight_bit(ScriptEditor& editor, bool integer_ops) { return EightBitRewriter(editor, integer_ops).run(); }

}  // namespace onnxq::compat
