#include "measure/slices.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <map>
#include <set>
#include <utility>

#include "graph/types.h"
#include "measure/outlets.h"
#include "passes/dead_code.h"

namespace onnxq {
namespace {

// Those that every host has arrays of.
constexpr std::array kCarriedTypes = {ElementType::kFloat, ElementType::kHalf,  ElementType::kDouble,
                                      ElementType::kInt64, ElementType::kInt32, ElementType::kInt8,
                                      ElementType::kUint8, ElementType::kBool};

// With what its subgraphs read.
template <typename Visit>
void for_each_read(const Node& node, const Visit& visit) {
  for (const ValueId input : node.inputs) visit(input);
  for_each_subgraph(node, [&](const Graph& subgraph) {
    for (const Node& inner : subgraph.nodes) for_each_read(inner, visit);
    for (const ValueInfo& output : subgraph.outputs) visit(output.value);
  });
}

bool is_repeatable(const Node& node) {
  return node.is_standard() && !node.op_type.starts_with("Random") && !node.is("Bernoulli") &&
         !node.is("Multinomial") && !node.is("Dropout") &&
         std::ranges::all_of(node.attributes, [](const Attribute& attribute) { return attribute.graphs.empty(); });
}

class Slicer {
 public:
  explicit Slicer(ModelGraph model)
      : types_(infer_types(model)),
        nodes_(std::exchange(model.graph.nodes, {})),
        frame_(std::move(model)),
        lives_(frame_.values.size()) {
    frame_.graph.outputs.clear();
    std::vector<bool> is_fixed(lives_.size());
    is_fixed[kAbsent] = true;
    for (const Initializer& initializer : frame_.graph.initializers) is_fixed[initializer.value] = true;
    for (std::size_t index = 0; index < nodes_.size(); ++index) {
      const Node& node = nodes_[index];
      const bool fixed =
          is_repeatable(node) && std::ranges::all_of(node.inputs, [&](ValueId input) { return is_fixed[input]; });
      if (fixed) fixed_nodes_.push_back(index);
      for_each_read(node, [&](ValueId value) { lives_[value].last_read = index; });
      for (const ValueId output : node.outputs) {
        if (output == kAbsent) continue;
        lives_[output] = {index, index, !fixed};
        is_fixed[output] = fixed;
      }
    }
  }

  std::vector<Slice> cut(std::span<const ValueId> starts, std::span<const std::vector<ValueId>> outputs) {
    std::set<std::size_t> cuts;
    for (const ValueId start : starts) cuts.insert(lives_[start].made);
    const auto join = [&](std::size_t first, std::size_t last) {
      cuts.erase(cuts.upper_bound(first), cuts.upper_bound(last));
    };
    for (const std::vector<ValueId>& list : outputs) {
      const auto [first, last] = std::ranges::minmax(list, {}, [&](ValueId value) { return lives_[value].made; });
      join(lives_[first].made, lives_[last].made);
    }
    for (ValueId value = 0; value < lives_.size(); ++value) {
      if (lives_[value].is_carried && !can_carry(value)) join(lives_[value].made, lives_[value].last_read);
    }
    cuts.erase(0);
    if (cuts.empty()) return {};

    // A model's own names need not be text that a host can spell.
    for (ValueId value = 0; value < lives_.size(); ++value) {
      const Life& life = lives_[value];
      if (life.is_carried && cuts.upper_bound(life.made) != cuts.upper_bound(life.last_read))
        carriers_[value] = frame_.values.invent("onnxq.carried");
    }
    frame_.values.share();
    cuts.insert(nodes_.size());
    std::vector<Slice> slices;
    slices.reserve(cuts.size());
    std::size_t begin = 0;
    for (const std::size_t end : cuts) slices.push_back(slice(std::exchange(begin, end), end, outputs));
    std::erase_if(slices, [](const Slice& one) { return one.model.graph.outputs.empty(); });
    return slices;
  }

 private:
  // Places among the nodes of the main graph.
  struct Life {
    std::size_t made = 0;
    std::size_t last_read = 0;
    // What follows from constants alone, such as a transposed weight, is made again by each slice that reads it.
    bool is_carried = false;
  };

  bool can_carry(ValueId value) const {
    return types_[value].nesting == 0 && std::ranges::count(kCarriedTypes, types_[value].element) > 0;
  }

  ValueInfo carrier_port(ValueId value) const {
    return {.value = carriers_.at(value), .type = ValueType{.element = types_[value].element}};
  }

  Slice slice(std::size_t begin, std::size_t end, std::span<const std::vector<ValueId>> outputs) const {
    Slice result = {frame_, {}, {}};
    Graph& graph = result.model.graph;
    const auto is_made_here = [&](ValueId value) { return lives_[value].made >= begin && lives_[value].made < end; };
    const auto own = std::span(nodes_).subspan(begin, end - begin);

    std::set<ValueId> taken;
    for (const Node& node : own) {
      for_each_read(node, [&](ValueId value) {
        if (lives_[value].is_carried && !is_made_here(value)) taken.insert(value);
      });
    }
    for (const ValueId value : taken) {
      graph.inputs.push_back(carrier_port(value));
      graph.nodes.push_back(make_node("Identity", {carriers_.at(value)}, {value}));
      result.taken.push_back(carriers_.at(value));
    }
    for (const std::size_t index : fixed_nodes_) {
      if (index < begin) graph.nodes.push_back(nodes_[index]);
    }
    graph.nodes.insert(graph.nodes.end(), own.begin(), own.end());
    for (const auto& [value, carrier] : carriers_) {
      if (!is_made_here(value)) continue;
      graph.nodes.push_back(make_node("Identity", {value}, {carrier}));
      graph.outputs.push_back(carrier_port(value));
      result.given.push_back(carrier);
    }

    std::set<ValueId> shown;
    for (const std::vector<ValueId>& list : outputs) {
      if (is_made_here(list.front())) shown.insert(list.begin(), list.end());
    }
    for (const ValueId value : shown) graph.outputs.push_back(float_port(value));
    remove_dead_code(result.model);
    return result;
  }

  std::vector<InferredType> types_;
  std::vector<Node> nodes_;
  ModelGraph frame_;  // The model without its nodes and outputs.
  std::vector<Life> lives_;
  std::vector<std::size_t> fixed_nodes_;
  std::map<ValueId, ValueId> carriers_;
};

}  // namespace

std::vector<Slice> slice_model(ModelGraph model, std::span<const ValueId> starts,
                               std::span<const std::vector<ValueId>> outputs) {
  return Slicer(std::move(model)).cut(starts, outputs);
}

}  // namespace onnxq
