#include "measure/taps.h"

#include <map>
#include <utility>

#include "graph/builder.h"
#include "graph/types.h"
#include "measure/outlets.h"

namespace onnxq {
namespace {

// Where a float16 variant has both, the value under the plain name is a Cast of the one with this suffix.
constexpr std::string_view kHalfSuffix = "_fp16";

struct Result {
  const Node* node = nullptr;  // Null if two values have the path.
  std::size_t output = 0;
};

void list_results(Editor& editor, Outlets& outlets, const Graph& graph, std::vector<std::string>& branches,
                  std::map<ValuePath, Result>& results) {
  for (const Node* node : editor.nodes_of(graph)) {
    for (std::size_t index = 0; index < node->outputs.size(); ++index) {
      if (node->outputs[index] == kAbsent) continue;
      const auto [entry, is_new] =
          results.try_emplace({branches, editor.model().values.name(node->outputs[index])}, Result{node, index});
      if (!is_new) entry->second = {};
    }
    for (const Outlets::Branch& branch : outlets.branches(*node)) {
      branches.push_back(branch.name);
      list_results(editor, outlets, *branch.graph, branches, results);
      branches.pop_back();
    }
  }
}

}  // namespace

std::vector<std::optional<Tap>> add_taps(ModelGraph& model, std::span<const ValuePath> values, TapKind kind) {
  const std::vector<InferredType> types = infer_types(model);
  Editor editor(model);
  Outlets outlets(editor);
  std::map<ValuePath, Result> results;
  std::vector<std::string> branches;
  list_results(editor, outlets, model.graph, branches, results);

  std::vector<std::optional<Tap>> taps;
  for (const ValuePath& path : values) {
    std::optional<Tap>& tap = taps.emplace_back();
    auto found = results.find({path.branches, path.name + std::string(kHalfSuffix)});
    if (found == results.end()) found = results.find(path);
    if (found == results.end() || found->second.node == nullptr) continue;
    const auto [node, index] = std::exchange(found->second, {});

    const ValueId value = node->outputs[index];
    const Attribute to_own_type = cast_to(types[value].is_known() ? types[value].element : ElementType::kFloat);
    Builder builder(editor, Editor::after(*node), "onnxq.tap");
    const ValueId given = builder.value("given");
    const ValueId own = builder.value("own");
    model.graph.inputs.push_back(float_port(given));
    editor.set_output(*node, index, own);
    const ValueId typed = builder.op("Cast", {given}, {to_own_type});
    builder.finish(kind == TapKind::kReplace ? typed : builder.op("Add", {own, typed}), value);
    const ValueId shown = outlets.expose(builder.op("Cast", {own}, {cast_to(ElementType::kFloat)}));
    tap = {model.values.name(given), model.values.name(shown)};
  }
  editor.finish();
  return taps;
}

}  // namespace onnxq
