// What the steps of --compat share: the old script's order of nodes and its names, the weights, and warnings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/editor.h"
#include "quantize/context.h"

namespace onnxq::compat {

// A float32 or float16 initializer with at least one element.
struct Weight {
  TensorPtr stored;
  bool transposed = false;  // The initializer is the transpose of `stored`, a matrix.

  Dims dims() const { return transposed ? Dims{stored->dims[1], stored->dims[0]} : stored->dims; }
  bool is_half() const { return stored->type == ElementType::kHalf; }
};

class ScriptEditor {
 public:
  ScriptEditor(ModelGraph& model, RewriteContext& context);

  ModelGraph& model() { return model_; }
  const Settings& settings() const { return context_.settings; }
  Encoders& encoders() { return context_.encoders; }

  // Hands each node to `on_node`, after the nodes of its subgraphs. That returns whether it has emitted the node's
  // replacement. `on_end` sees each graph after its last node, and may still emit.
  void walk(const std::function<bool(const Node&)>& on_node, const std::function<void(Graph&)>& on_end = {});

  // During a walk, these add a node: to the current graph; to the graph that defines `value`, ahead of the node whose
  // subgraph is being walked; and to the start of that graph.
  void emit(Node node);
  void emit_beside(ValueId value, Node node);
  void emit_first(ValueId value, Node node);
  // Emits `node` under the name of `original` and a suffix, or unnamed if that name is empty or taken.
  void emit_for(const Node& original, std::string_view suffix, Node node);

  bool in_main_graph() const { return scopes_.size() == 1; }
  bool is_local(ValueId value) const { return depth(value) + 1 == scopes_.size(); }

  // A new value, or a new initializer, of the graph that defines `base`, named as `base` and a suffix.
  ValueId derive(ValueId base, std::string_view suffix);
  ValueId store(ValueId base, std::string_view suffix, TensorPtr tensor);

  // Null if `value` is no weight.
  const Weight* weight(ValueId value) const;
  void set_weight(ValueId value, Weight weight) { weights_[value] = std::move(weight); }
  bool is_pinned(const Weight& weight) const { return context_.pinned.contains(weight.stored->bytes.get()); }
  // Whether the weight `value` may be quantized; if not, records why. `halve_range` is for the formats that overflow on
  // values in the upper half of their type's range.
  bool accepts(ValueId value, bool halve_range);
  // Gives a reason for leaving `value` as it is, if it is a weight and has none yet.
  void keep(ValueId value, std::string_view reason);

  // Notes that `what`, a literal, holds for `value`. finish() makes one warning of all the notes with the same text.
  void warn(ValueId value, std::string_view what);
  void warn(std::string text) { context_.warnings.push_back(std::move(text)); }
  void finish();

 private:
  struct Scope {
    Graph* graph = nullptr;
    std::size_t number = 0;  // In order of entry.
    Editor::Place start;
    Editor::Place current;
    std::unordered_set<std::string> node_names;
  };

  struct Note {
    std::string_view what;
    ValueId first = kAbsent;
    std::unordered_set<ValueId> values;
  };

  void walk_graph(Graph& graph, const std::function<bool(const Node&)>& on_node,
                  const std::function<void(Graph&)>& on_end);
  std::size_t depth(ValueId value) const;
  ValueId name_in(const Scope& scope, ValueId base, std::string_view suffix);

  ModelGraph& model_;
  RewriteContext& context_;
  std::optional<Editor> editor_;  // During a walk.
  std::unordered_map<ValueId, Weight> weights_;
  std::vector<Scope> scopes_;          // The graphs being walked, outermost first.
  std::vector<bool> is_open_;          // By scope number.
  std::vector<std::uint32_t> depths_;  // For each value, the index in `scopes_` of the graph that defines it.
  std::unordered_map<std::string, std::size_t> derived_names_;  // The scope that last took each.
  std::vector<Note> notes_;
};

}  // namespace onnxq::compat
