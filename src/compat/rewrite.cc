#include "compat/rewrite.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/choices.h"
#include "base/text.h"
#include "compat/script_editor.h"
#include "compat/steps.h"

namespace onnxq {
namespace {

using compat::kIntegerOpset;
using compat::ScriptEditor;

// Before it, Add and Mul do not broadcast on their own, and onnxruntime promises nothing.
constexpr std::int64_t kBroadcastingOpset = 7;

// onnxruntime passes over these in silence.
void warn_of_idle_choices(ScriptEditor& editor) {
  const NodeChoice& choice = editor.settings().nodes;
  for (const std::string& op_type : choice.op_types) {
    if (std::ranges::count(compat::kEightBitOperators, op_type) != 0 || op_type == compat::kComputedMatMul) continue;
    editor.warn(formatted("listing the operator {} has no effect: dynamic quantization rewrites {}", quote(op_type),
                          joined(compat::kEightBitOperators)));
  }
  std::set<std::string> unknown = choice.names;
  unknown.insert(choice.excluded_names.begin(), choice.excluded_names.end());
  if (unknown.empty()) return;
  for_each_node(editor.model().graph, [&](const Node& node) { unknown.erase(node.name); });
  if (unknown.empty()) return;
  editor.warn(formatted("{} of the listed names, such as {}, match no node; a Gemm called NAME goes by NAME_MatMul",
                        unknown.size(), quote(*unknown.begin())));
}

void quantize_dynamically(ScriptEditor& editor) {
  ModelGraph& model = editor.model();
  const std::int64_t opset = model.opset();
  if (opset != 0 && opset < kBroadcastingOpset) {
    editor.warn(formatted("nothing is quantized, because opset {} is older than {}; convert the model to a newer one",
                          opset, kBroadcastingOpset));
    return;
  }
  const std::string obstacle = opset < kIntegerOpset ? compat::obstacle_to_relabelling(model) : "";
  compat::split_gemms(editor);
  warn_of_idle_choices(editor);
  if (!compat::rewrite_eight_bit(editor, obstacle.empty()) || opset >= kIntegerOpset) return;

  if (!obstacle.empty()) {
    editor.warn(
        formatted("the weights are dequantized at load: integer operators need opset {}, and {} does not carry "
                  "over from opset {}; the old script fails or writes other operators",
                  kIntegerOpset, quote(obstacle), opset));
    return;
  }
  model.import_domain({}, kIntegerOpset);
  for (OpsetImport& import : model.opsets) {
    if (import.domain.empty() || import.domain == "ai.onnx") import.version = kIntegerOpset;
  }
  if (opset == kIntegerOpset - 1) {
    editor.warn("opset 10 became 11 for DynamicQuantizeLinear, which the old script spells out in other operators");
  }
}

// For the weights that no rule has spoken of.
void explain_the_rest(ScriptEditor& editor, RewriteContext& context) {
  for_each_node(editor.model().graph, [&](const Node& node) {
    for (const ValueId input : node.inputs) {
      const compat::Weight* weight = editor.weight(input);
      if (weight == nullptr || editor.is_pinned(*weight)) continue;
      if (context.kept_reasons.contains(weight->stored->bytes.get())) continue;
      const bool blocked = context.settings.is_eight_bit() && context.settings.blocks(node.op_type);
      editor.keep(input, blocked ? formatted("{} is in op_block_list", quote(node.op_type))
                                 : formatted("--compat does not quantize it for {}", quote(node.op_type)));
    }
  });
}

}  // namespace

void rewrite_compat(ModelGraph& model, RewriteContext& context) {
  const Settings& settings = context.settings;
  const bool is_four_bit = settings.mode == Mode::kQ4 || settings.mode == Mode::kQ4f16 || settings.mode == Mode::kBnb4;
  if (!is_four_bit && !settings.is_eight_bit()) return;

  ScriptEditor editor(model, context);
  if (is_four_bit) {
    compat::rewrite_four_bit(editor);
  } else {
    quantize_dynamically(editor);
  }
  // In q4f16 the float16 step comes next, and has its own reasons.
  if (!settings.computes_in_half()) explain_the_rest(editor, context);
  editor.finish();
}

}  // namespace onnxq
