#include "compat/script_editor.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/text.h"

namespace onnxq::compat {

ScriptEditor::ScriptEditor(ModelGraph& model, RewriteContext& context) : model_(model), context_(context) {
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const auto& [value, tensor] : graph.initializers) {
      if (is_float_or_half(tensor->type) && tensor->bytes && tensor->elements() > 0) weights_[value] = {tensor};
    }
    // A subgraph's input is always fed, so an initializer of its name counts for nothing.
    if (&graph == &model.graph) return;
    for (const ValueInfo& input : graph.inputs) weights_.erase(input.value);
  });
}

void ScriptEditor::walk(const std::function<bool(const Node&)>& on_node, const std::function<void(Graph&)>& on_end) {
  depths_.resize(model_.values.size());
  // Scope numbers do not compare across walks.
  derived_names_.clear();
  editor_.emplace(model_);
  walk_graph(model_.graph, on_node, on_end);
  editor_->finish();
  editor_.reset();
}

void ScriptEditor::walk_graph(Graph& graph, const std::function<bool(const Node&)>& on_node,
                              const std::function<void(Graph&)>& on_end) {
  const auto level = static_cast<std::uint32_t>(scopes_.size());
  const std::vector<const Node*> nodes = editor_->nodes_of(graph);
  scopes_.push_back({.graph = &graph, .number = is_open_.size(), .start = editor_->start_of(graph)});
  is_open_.push_back(true);
  for (const ValueInfo& input : graph.inputs) depths_[input.value] = level;
  for (const Initializer& initializer : graph.initializers) depths_[initializer.value] = level;
  for (const SparseInitializer& initializer : graph.sparse_initializers) depths_[initializer.value] = level;
  for (const Node* node : nodes) {
    for (const ValueId output : node->outputs) depths_[output] = level;
    if (!node->name.empty()) scopes_.back().node_names.insert(node->name);
  }

  for (const Node* node : nodes) {
    scopes_.back().current = Editor::before(*node);
    for_each_subgraph(Editor::modify(*node), [&](Graph& subgraph) { walk_graph(subgraph, on_node, on_end); });
    if (on_node(*node)) editor_->erase(*node);
  }
  scopes_.back().current = editor_->end_of(graph);
  if (on_end) on_end(graph);

  is_open_[scopes_.back().number] = false;
  scopes_.pop_back();
}

std::size_t ScriptEditor::depth(ValueId value) const {
  return std::min<std::size_t>(depths_[value], scopes_.size() - 1);
}

void ScriptEditor::emit(Node node) { editor_->insert(scopes_.back().current, std::move(node)); }

void ScriptEditor::emit_beside(ValueId value, Node node) {
  editor_->insert(scopes_[depth(value)].current, std::move(node));
}

void ScriptEditor::emit_first(ValueId value, Node node) {
  editor_->insert(scopes_[depth(value)].start, std::move(node));
}

void ScriptEditor::emit_for(const Node& original, std::string_view suffix, Node node) {
  if (!original.name.empty()) {
    std::string name = original.name + std::string(suffix);
    if (scopes_.back().node_names.insert(name).second) node.name = std::move(name);
  }
  if (!node.is_standard()) model_.import_domain(node.domain, 1);
  emit(std::move(node));
}

// Graphs that cannot see each other, such as the branches of an If, may repeat a name. onnxruntime's do.
ValueId ScriptEditor::name_in(const Scope& scope, ValueId base, std::string_view suffix) {
  std::string name = model_.values.name(base) + std::string(suffix);
  if (const auto earlier = derived_names_.find(name); earlier != derived_names_.end()) {
    const bool encloses = is_open_[earlier->second];
    const bool is_enclosed = earlier->second > scope.number;
    if (encloses || is_enclosed) return model_.values.invent(name);
    earlier->second = scope.number;
    return model_.values.declare(std::move(name));
  }
  const ValueId value = model_.values.invent(name);
  if (model_.values.name(value) == name) {
    derived_names_.emplace(std::move(name), scope.number);
  } else {
    warn(value, "the name that the old script gives is taken already, so a number was added");
  }
  return value;
}

ValueId ScriptEditor::derive(ValueId base, std::string_view suffix) {
  const std::size_t level = depth(base);
  const ValueId value = name_in(scopes_[level], base, suffix);
  depths_.resize(model_.values.size());
  depths_[value] = static_cast<std::uint32_t>(level);
  return value;
}

ValueId ScriptEditor::store(ValueId base, std::string_view suffix, TensorPtr tensor) {
  const ValueId value = derive(base, suffix);
  editor_->add_initializer(*scopes_[depth(base)].graph, value, std::move(tensor));
  return value;
}

const Weight* ScriptEditor::weight(ValueId value) const {
  const auto found = weights_.find(value);
  return found == weights_.end() ? nullptr : &found->second;
}

bool ScriptEditor::accepts(ValueId value, bool halve_range) {
  const Weight& candidate = weights_.at(value);
  if (is_pinned(candidate)) return false;

  const Extremes extremes = context_.probe.facts(*candidate.stored).extremes;
  if (extremes.has_nan || extremes.has_infinity) {
    keep(value, "it holds NaN or infinity");
    warn(value, "not quantized, because it holds NaN or infinity; the old script fails or writes wrong values");
    return false;
  }
  const float greatest = candidate.is_half() ? 65504 : std::numeric_limits<float>::max();
  if (halve_range && extremes.largest_finite > greatest / 2) {
    keep(value, "its range would overflow");
    warn(value, "not quantized, because its range would overflow; the old script may write an infinite scale");
    return false;
  }
  return true;
}

void ScriptEditor::keep(ValueId value, std::string_view reason) {
  if (const Weight* kept = weight(value)) context_.kept_reasons.try_emplace(kept->stored->bytes.get(), reason);
}

void ScriptEditor::warn(ValueId value, std::string_view what) {
  auto note = std::ranges::find(notes_, what, &Note::what);
  if (note == notes_.end()) note = notes_.insert(note, {.what = what, .first = value});
  note->values.insert(value);
}

void ScriptEditor::finish() {
  for (const Note& note : notes_) {
    const std::string others = note.values.size() > 1 ? formatted(" and {} more", note.values.size() - 1) : "";
    warn(formatted("{}{}: {}", quote(model_.values.name(note.first)), others, note.what));
  }
  notes_.clear();
}

}  // namespace onnxq::compat
