#include "graph/editor.h"

#include <algorithm>
#include <utility>

#include "graph/constants.h"
#include "graph/raised.h"

namespace onnxq {

bool is_pure(const Node& node) {
  return node.is_standard() || node.domain == kMicrosoftDomain || node.domain == raised::kDomain;
}

Editor::Editor(ModelGraph& model) : model_(model), old_values_(model.values.size()), facts_(old_values_) {
  take(model.graph);
}

void Editor::finish() { give_back(model_.graph); }

void Editor::take(Graph& graph) {
  Entry& end = entries_.emplace_back();
  end.graph = &graph;
  ends_[&graph] = &end;
  for (std::size_t index = 0; index < graph.initializers.size(); ++index) {
    const Initializer& initializer = graph.initializers[index];
    define(initializer.value, &graph, nullptr, initializer.tensor);
    changed_facts(initializer.value).initializer = static_cast<std::uint32_t>(index);
  }
  for (const SparseInitializer& initializer : graph.sparse_initializers)
    define(initializer.value, &graph, nullptr, nullptr);
  for (const ValueInfo& input : graph.inputs)
    define(input.value, &graph, nullptr, model_.ir_version >= 4 ? nullptr : constant(input.value));
  for (Node& node : std::exchange(graph.nodes, {})) link_in(end, std::move(node));
  for (const ValueInfo& output : graph.outputs) ++changed_facts(output.value).outputs;
}

void Editor::give_back(Graph& graph) {
  const std::vector<const Node*> nodes = nodes_of(graph);
  graph.nodes.reserve(nodes.size());
  for (const Node* node : nodes) {
    for_each_subgraph(modify(*node), [&](Graph& subgraph) { give_back(subgraph); });
    graph.nodes.push_back(std::move(modify(*node)));
  }
  std::erase_if(graph.initializers, [](const Initializer& initializer) { return !initializer.tensor; });
  std::erase_if(graph.value_info,
                [&](const ValueInfo& info) { return facts(info.value).was_defined && home(info.value) == nullptr; });
}

Editor::Facts& Editor::changed_facts(ValueId value) {
  if (value >= facts_.size()) facts_.resize(model_.values.size());
  return facts_[value];
}

void Editor::define(ValueId value, Graph* home, const Node* producer, TensorPtr constant) {
  if (value == kAbsent) return;
  Facts& defined = changed_facts(value);
  defined.home = home;
  defined.producer = producer;
  defined.constant = std::move(constant);
  defined.was_defined = true;
}

void Editor::link(const Entry& reader, std::size_t input) {
  if (reader.inputs[input] == kAbsent) return;
  Facts& read = changed_facts(reader.inputs[input]);
  const auto index = static_cast<std::uint32_t>(reader.first_link + input);
  links_[index] = {&reader, kNone, read.first_link};
  if (read.first_link != kNone) links_[read.first_link].previous = index;
  read.first_link = index;
  ++read.readers;
}

void Editor::unlink(const Entry& reader, std::size_t input) {
  if (reader.inputs[input] == kAbsent) return;
  Facts& read = facts_[reader.inputs[input]];
  const Link& gone = links_[reader.first_link + input];
  (gone.previous == kNone ? read.first_link : links_[gone.previous].next) = gone.next;
  if (gone.next != kNone) links_[gone.next].previous = gone.previous;
  --read.readers;
}

Editor::Entry& Editor::link_in(Entry& next, Node node) {
  Entry& added = entries_.emplace_back();
  static_cast<Node&>(added) = std::move(node);
  added.graph = next.graph;
  added.previous = next.previous;
  added.next = &next;
  added.previous->next = next.previous = &added;
  added.is_erased = false;

  added.first_link = static_cast<std::uint32_t>(links_.size());
  links_.resize(links_.size() + added.inputs.size());
  for (std::size_t input = 0; input < added.inputs.size(); ++input) link(added, input);
  for_each_subgraph(added, [&](Graph& subgraph) { take(subgraph); });
  for (const ValueId output : added.outputs) define(output, added.graph, &added, nullptr);
  define(added.output(), added.graph, &added,
         added.is("Identity") ? constant(added.input(0)) : constant_node_tensor(added));
  return added;
}

std::vector<Use> Editor::readers(ValueId value) const {
  std::vector<Use> uses;
  uses.reserve(reader_count(value));
  for (std::uint32_t index = facts(value).first_link; index != kNone; index = links_[index].next) {
    uses.push_back({links_[index].reader, index - links_[index].reader->first_link});
  }
  return uses;
}

bool Editor::is_visible(ValueId value, const Graph& graph) const {
  return home(value) == &graph || !model_.values.shares_name(value);
}

Editor::Place Editor::start_of(const Graph& graph) {
  Entry& marker = link_in(*ends_.at(&graph)->next, {});
  marker.is_erased = true;
  return {&marker};
}

const Node* Editor::last_before(Place place) {
  const Entry* previous = entry(*place.next).previous;
  return previous->is_erased ? nullptr : previous;
}

void Editor::walk(const Graph& graph, const Visit& visit) {
  const Entry* end = ends_.at(&graph);
  for (const Entry* node = end->next; node != end; node = node->next) {
    if (node->is_erased) continue;
    for_each_subgraph(*node, [&](const Graph& subgraph) { walk(subgraph, visit); });
    if (!node->is_erased) visit(*node);
  }
}

std::vector<const Node*> Editor::nodes_of(const Graph& graph) const {
  std::vector<const Node*> nodes;
  const Entry* end = ends_.at(&graph);
  for (const Entry* node = end->next; node != end; node = node->next) {
    if (!node->is_erased) nodes.push_back(node);
  }
  return nodes;
}

const Node& Editor::insert(Place place, Node node) {
  const Node& added = link_in(entry(*place.next), std::move(node));
  if (observer_) observer_(added);
  return added;
}

void Editor::erase(const Node& node) {
  Entry& erased = entry(node);
  erased.is_erased = true;
  for (std::size_t input = 0; input < erased.inputs.size(); ++input) unlink(erased, input);
  for (const ValueId output : erased.outputs) {
    if (producer(output) == &node) define(output, nullptr, nullptr, nullptr);
  }
  for_each_subgraph(erased, [&](const Graph& subgraph) {
    for (const ValueInfo& output : subgraph.outputs) --facts_[output.value].outputs;
    for (const Node* inner : nodes_of(subgraph)) erase(*inner);
  });
}

void Editor::erase_unused(ValueId value) {
  const auto is_needed = [&](ValueId output) { return reader_count(output) > 0 || is_output(output); };
  if (is_needed(value)) return;
  for (std::vector<ValueId> pending = {value}; !pending.empty();) {
    const Node* node = producer(pending.back());
    pending.pop_back();
    if (node == nullptr || !is_pure(*node) || std::ranges::any_of(node->outputs, is_needed)) continue;
    erase(*node);
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
}

void Editor::set_input(const Node& node, std::size_t index, ValueId value) {
  Entry& reader = entry(node);
  unlink(reader, index);
  reader.inputs[index] = value;
  link(reader, index);
}

void Editor::set_output(const Node& node, std::size_t index, ValueId value) {
  Entry& maker = entry(node);
  if (index >= maker.outputs.size()) maker.outputs.resize(index + 1, kAbsent);
  TensorPtr tensor = constant(maker.outputs[index]);
  define(std::exchange(maker.outputs[index], value), nullptr, nullptr, nullptr);
  define(value, maker.graph, &maker, std::move(tensor));
  if (observer_) observer_(maker);
}

void Editor::add_output(const Graph& graph, ValueInfo output) {
  ++changed_facts(output.value).outputs;
  ends_.at(&graph)->graph->outputs.push_back(std::move(output));
}

void Editor::redirect(ValueId from, ValueId to) {
  for (const Use& use : readers(from)) {
    if (is_visible(to, graph_of(*use.node))) set_input(*use.node, use.input, to);
  }
}

void Editor::add_initializer(const Graph& graph, ValueId value, TensorPtr tensor) {
  Graph& owner = *ends_.at(&graph)->graph;
  define(value, &owner, nullptr, tensor);
  facts_[value].initializer = static_cast<std::uint32_t>(owner.initializers.size());
  owner.initializers.push_back({value, std::move(tensor)});
}

void Editor::set_initializer(ValueId value, TensorPtr tensor) {
  Facts& stored = facts_[value];
  stored.home->initializers[stored.initializer].tensor = tensor;
  if (!tensor) {
    stored.home = nullptr;
    stored.initializer = kNone;
  }
  stored.constant = std::move(tensor);
}

}  // namespace onnxq
