#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "compat/steps.h"

namespace onnxq::compat {
namespace {

bool is_plain_gemm(const Node& node) {
  return node.is("Gemm") && node.input(0) != kAbsent && node.input(1) != kAbsent && node.inputs.size() <= 3 &&
         node.outputs.size() == 1 && node.output() != kAbsent && node.float_or("alpha", 1) == 1 &&
         node.float_or("beta", 1) == 1 && node.int_or("transA", 0) == 0;
}

bool transposes_b(const Node& gemm) { return gemm.int_or("transB", 0) != 0; }

class GemmSplitter {
 public:
  explicit GemmSplitter(ScriptEditor& editor) : editor_(editor), other_readers_(editor.model().values.size()) {
    for_each_graph(editor.model().graph, [&](const Graph& graph) {
      for (const ValueInfo& output : graph.outputs) other_readers_[output.value] = true;
      for (const Node& node : graph.nodes) {
        const bool transposes = is_plain_gemm(node) && transposes_b(node);
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
          if (!transposes || i != 1) other_readers_[node.inputs[i]] = true;
        }
      }
    });
  }

  void run() {
    editor_.walk([&](const Node& node) { return is_plain_gemm(node) && split(node); });
    if (!in_place_.empty()) for_each_graph(editor_.model().graph, [&](Graph& graph) { replace_tensors(graph); });
  }

 private:
  bool split(const Node& gemm) {
    const ValueId b = transposes_b(gemm) ? transposed_b(gemm) : gemm.input(1);
    if (b == kAbsent) return false;
    const ValueId bias = gemm.input(2);
    const ValueId product = bias == kAbsent ? gemm.output() : editor_.derive(gemm.output(), "_MatMul");
    editor_.emit_for(gemm, "_MatMul", make_node("MatMul", {gemm.input(0), b}, {product}));
    if (bias != kAbsent) editor_.emit_for(gemm, "_Add", make_node("Add", {product, bias}, {gemm.output()}));
    return true;
  }

  // kAbsent if the Gemm should stay.
  ValueId transposed_b(const Node& gemm) {
    const ValueId b = gemm.input(1);
    const Weight* weight = editor_.weight(b);
    if (weight == nullptr) {
      const ValueId result = editor_.derive(gemm.output(), "_B_Transposed");
      editor_.emit_for(gemm, "_Transpose", make_node("Transpose", {b}, {result}));
      return result;
    }
    if (weight->stored->rank() != 2 || editor_.is_pinned(*weight)) return kAbsent;

    const auto [entry, is_new] = transposes_.try_emplace(b, b);
    if (!is_new || other_readers_[b]) {
      editor_.warn(b, "a Gemm with transB shares this weight; the old script transposes it for its other readers too");
    }
    if (!is_new) return entry->second;

    const TensorPtr source = weight->stored;
    if (other_readers_[b]) {
      entry->second = editor_.store(b, "_transposed", transpose(source));
    } else {
      in_place_.insert(b);
    }
    editor_.set_weight(entry->second, {.stored = source, .transposed = true});
    return entry->second;
  }

  TensorPtr transpose(const TensorPtr& matrix) { return editor_.encoders().transposed(matrix, matrix->dims[0]); }

  void replace_tensors(Graph& graph) {
    for (Initializer& initializer : graph.initializers) {
      if (in_place_.contains(initializer.value)) initializer.tensor = transpose(initializer.tensor);
    }
    const auto is_stale = [&](const ValueInfo& info) { return in_place_.contains(info.value); };
    for (const ValueInfo& info : graph.value_info) {
      if (!is_stale(info)) continue;
      const Dims dims = editor_.weight(info.value)->dims();
      if (dims[0] != dims[1]) {
        editor_.warn(info.value, "its declared shape was dropped as it was transposed; the old script fails on it");
      }
    }
    std::erase_if(graph.value_info, is_stale);
    std::erase_if(graph.inputs, is_stale);
  }

  ScriptEditor& editor_;
  std::vector<bool> other_readers_;  // Whether a value is read other than as the transposed B of a plain Gemm.
  std::unordered_map<ValueId, ValueId> transposes_;
  std::unordered_set<ValueId> in_place_;  // The weights that are transposed under their own names.
};

}  // namespace

void split_gemms(ScriptEditor& editor) { GemmSplitter(editor).run(); }

}  // namespace onnxq::compat
