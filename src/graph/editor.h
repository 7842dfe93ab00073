#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "graph/usage.h"

namespace onnxq {

// Edits a model in all of its scopes, and knows at every moment who makes and who reads each value.
//
// The editor holds the nodes from its construction until finish(); meanwhile the graphs' own lists are empty. A node's
// address lasts that long, even if it is erased. Each edit takes time in proportion to what it touches.
class Editor {
 public:
  // A gap between the nodes of one graph. Nodes that are inserted there follow each other.
  struct Place {
    const Node* next = nullptr;
  };
  using Visit = std::function<void(const Node&)>;

  explicit Editor(ModelGraph& model);
  ~Editor() = default;
  Editor(const Editor&) = delete;
  Editor& operator=(const Editor&) = delete;

  // Puts the nodes back, and drops the value_info of values that are gone.
  void finish();

  ModelGraph& model() const { return model_; }

  // Null for an input or an initializer.
  const Node* producer(ValueId value) const { return facts(value).producer; }
  // In no particular order.
  std::vector<Use> readers(ValueId value) const;
  std::size_t reader_count(ValueId value) const { return facts(value).readers; }
  // Of the model or of a subgraph.
  bool is_output(ValueId value) const { return facts(value).outputs > 0; }
  // Whether one input of one node is all that needs the value.
  bool is_read_once(ValueId value) const { return reader_count(value) == 1 && !is_output(value); }
  // Null unless the value is always this tensor, as find_constants() has it.
  const TensorPtr& constant(ValueId value) const { return facts(value).constant; }
  // The graph that defines the value, or null.
  const Graph* home(ValueId value) const { return facts(value).home; }
  // Whether nodes of `graph` may read a value of that graph or one around it. An inner name may hide an outer one.
  bool is_visible(ValueId value, const Graph& graph) const;

  static const Graph& graph_of(const Node& node) { return *entry(node).graph; }
  static const Graph& graph_of(Place place) { return graph_of(*place.next); }
  static bool is_erased(const Node& node) { return entry(node).is_erased; }

  static Place before(const Node& node) { return {&node}; }
  static Place after(const Node& node) { return {entry(node).next}; }
  // Ahead of all nodes, and of all places given so far.
  Place start_of(const Graph& graph);
  Place end_of(const Graph& graph) const { return {ends_.at(&graph)}; }
  // The node just ahead of the place, or null.
  static const Node* last_before(Place place);

  // Visits the nodes of `graph` in order, each after the nodes of its subgraphs. `visit` may edit. Nodes that it
  // inserts further on are visited too.
  void walk(const Graph& graph, const Visit& visit);
  void walk(const Visit& visit) { walk(model_.graph, visit); }
  // The nodes that `graph` itself has now.
  std::vector<const Node*> nodes_of(const Graph& graph) const;
  // Has `observer` called for each node that is inserted, or whose outputs change.
  void observe(Visit observer) { observer_ = std::move(observer); }

  // The node's inputs must be defined ahead of the place, and the nodes that made its outputs must be erased.
  const Node& insert(Place place, Node node);
  // Its outputs must be unread, or be defined anew.
  void erase(const Node& node);
  // Erases the node that makes `value` if nothing needs its outputs, and then likewise those that made its inputs.
  void erase_unused(ValueId value);

  void set_input(const Node& node, std::size_t index, ValueId value);
  // An index past the end adds an output.
  void set_output(const Node& node, std::size_t index, ValueId value);
  void add_output(const Graph& graph, ValueInfo output);
  // For a change of name, operator or attributes; never of inputs, outputs or subgraphs.
  static Node& modify(const Node& node) { return entry(node); }
  // Makes the readers of `from` read `to`, which must be defined ahead of them. Those that cannot see it are left, and
  // so are the outputs of graphs.
  void redirect(ValueId from, ValueId to);

  // A value with a name like `hint` that no scope uses.
  ValueId new_value(std::string_view hint) { return model_.values.invent(hint); }
  bool is_new(ValueId value) const { return value >= old_values_; }
  // Makes an undefined value an initializer of `graph`.
  void add_initializer(const Graph& graph, ValueId value, TensorPtr tensor);
  // Gives an initializer another tensor. With null, it leaves the value undefined.
  void set_initializer(ValueId value, TensorPtr tensor);
  bool is_initializer(ValueId value) const { return facts(value).initializer != kNone; }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  // The nodes of a graph form a ring, with an erased entry for its end.
  struct Entry : Node {
    Graph* graph = nullptr;
    Entry* previous = this;
    Entry* next = this;
    std::uint32_t first_link = 0;  // One for each input.
    bool is_erased = true;
  };

  // The readers of a value form a list.
  struct Link {
    const Entry* reader = nullptr;
    std::uint32_t previous = kNone;
    std::uint32_t next = kNone;
  };

  struct Facts {
    const Node* producer = nullptr;
    Graph* home = nullptr;
    TensorPtr constant;
    std::uint32_t first_link = kNone;
    std::uint32_t readers = 0;
    std::uint32_t outputs = 0;
    std::uint32_t initializer = kNone;  // Its index in `home`.
    bool was_defined = false;
  };

  // Every node that callers get is an entry of the editor's own, which only the editor changes.
  static Entry& entry(const Node& node) { return static_cast<Entry&>(const_cast<Node&>(node)); }

  const Facts& facts(ValueId value) const { return facts_[value < facts_.size() ? value : kAbsent]; }
  Facts& changed_facts(ValueId value);

  void take(Graph& graph);
  void give_back(Graph& graph);
  Entry& link_in(Entry& next, Node node);
  void link(const Entry& reader, std::size_t input);
  void unlink(const Entry& reader, std::size_t input);
  void define(ValueId value, Graph* home, const Node* producer, TensorPtr constant);

  ModelGraph& model_;
  std::size_t old_values_;
  std::deque<Entry> entries_;
  std::unordered_map<const Graph*, Entry*> ends_;
  std::vector<Link> links_;
  std::vector<Facts> facts_;
  Visit observer_;
};

// Whether the node belongs to a domain whose operators are known to do nothing but make their outputs.
bool is_pure(const Node& node);

}  // namespace onnxq
