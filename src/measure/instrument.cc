#include "measure/instrument.h"

#include <array>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "analyse/integer_region.h"
#include "graph/builder.h"
#include "graph/types.h"

namespace onnxq {
namespace {

constexpr const char* kStem = "onnxq.observed";
// Before it, both branches of an If must give the same shapes, so neither can have outputs of its own.
constexpr std::int64_t kOpsetWithUnlikeBranches = 11;

ValueInfo float_output(ValueId value) { return {.value = value, .type = ValueType{.element = ElementType::kFloat}}; }

class Instrumenter {
 public:
  Instrumenter(const AnalysedModel& analysed, bool only_static)
      : analysed_(analysed),
        only_static_(only_static),
        types_(infer_types(analysed.model)),
        result_{analysed.model},
        editor_(result_.model) {
    Builder builder = at_end_of(result_.model.graph);
    flat_ = builder.constant("flat", make_int64s(Dims{-1}));
    zero_ = builder.constant("zero", make_floats({1}, std::array{0.0F}));
    for (const Weight& weight : analysed.weights) {
      for (const Reader& reader : weight.readers) {
        if (!only_static && reader.role == Role::kProduct && reader.channels == weight.channels)
          products_[reader.node] = &weight;
      }
    }
  }

  InstrumentedModel finish() && {
    Graph& graph = result_.model.graph;
    for (const Shown& shown : edit(analysed_.model.graph, graph)) {
      editor_.add_output(graph, float_output(shown.local));
      outputs_[shown.first] = shown.local;
    }
    for (auto& extremes : result_.extremes) extremes.output = outputs_.at(extremes.output);
    group_weights();
    copy_static_values();
    editor_.finish();
    return std::move(result_);
  }

 private:
  // An output on its way out through the If nodes around it.
  struct Shown {
    ValueId first;
    ValueId local;
  };

  Builder at_end_of(const Graph& graph) { return {editor_, editor_.end_of(graph), kStem}; }

  // `graph` is a copy of `original`. Each observer follows its value at once, so that a runtime can free that.
  std::vector<Shown> edit(const Graph& original, const Graph& graph) {
    const std::vector<const Node*> nodes = editor_.nodes_of(graph);
    std::vector<Shown> shown;
    InstrumentedModel::Extremes extremes;
    std::vector<ValueId> ends;
    const auto observe = [&](Editor::Place place, ValueId value) {
      if (value == kAbsent || types_[value].element != ElementType::kFloat || types_[value].nesting > 0 ||
          analysed_.usage.constant(value))
        return;
      Builder builder(editor_, place, kStem);
      // With the zero it is never empty, which onnxruntime 1.20.1 cannot reduce.
      const ValueId flat =
          builder.op("Concat", {builder.op("Reshape", {value, flat_}), zero_}, {int_attribute("axis", 0)});
      ends.push_back(builder.op("ReduceMin", {flat}));
      ends.push_back(builder.op("ReduceMax", {flat}));
      extremes.values.push_back(value);
    };

    const Editor::Place start = editor_.start_of(graph);
    for (const ValueInfo& input : original.inputs) observe(start, input.value);
    std::map<std::pair<ValueId, bool>, ValueId> taps;
    for (std::size_t index = 0; index < original.nodes.size(); ++index) {
      const Node& source = original.nodes[index];
      if (const auto product = products_.find(&source); product != products_.end()) {
        const bool transposed = source.int_or("transA", 0) != 0;
        ValueId& tap = taps[{source.input(0), transposed}];
        if (tap == kAbsent) {
          Builder builder(editor_, Editor::before(*nodes[index]), kStem);
          tap = builder.op("Cast", {transposed ? builder.transpose(source.input(0)) : source.input(0)},
                           {int_attribute("to", static_cast<std::int64_t>(ElementType::kFloat))});
          shown.push_back({tap, tap});
        }
        taps_[product->second].insert(tap);
      }
      if (is_sound_if(source) && analysed_.model.opset() >= kOpsetWithUnlikeBranches)
        edit_branches(source, *nodes[index], shown);
      const Editor::Place behind = Editor::after(*nodes[index]);
      for (const ValueId output : source.outputs) observe(behind, output);
    }

    if (!ends.empty()) {
      extremes.output = at_end_of(graph).op("Concat", std::move(ends), {int_attribute("axis", 0)});
      shown.push_back({extremes.output, extremes.output});
      result_.extremes.push_back(std::move(extremes));
    }
    return shown;
  }

  void edit_branches(const Node& source, const Node& node, std::vector<Shown>& shown) {
    std::vector<std::pair<const Graph*, const Graph*>> branches;
    for (std::size_t index = 0; index < source.attributes.size(); ++index) {
      for (std::size_t graph = 0; graph < source.attributes[index].graphs.size(); ++graph) {
        branches.emplace_back(&source.attributes[index].graphs[graph], &node.attributes[index].graphs[graph]);
      }
    }
    std::vector<std::vector<Shown>> inner;
    inner.reserve(branches.size());
    for (const auto& [original, branch] : branches) inner.push_back(edit(*original, *branch));
    for (std::size_t owner = 0; owner < branches.size(); ++owner) {
      for (const Shown& value : inner[owner]) {
        for (std::size_t index = 0; index < branches.size(); ++index) {
          const Graph& branch = *branches[index].second;
          editor_.add_output(branch, float_output(index == owner ? value.local : nothing_in(branch)));
        }
        editor_.set_output(node, node.outputs.size(), editor_.new_value(kStem));
        shown.push_back({value.first, node.outputs.back()});
      }
    }
  }

  ValueId nothing_in(const Graph& graph) {
    return at_end_of(graph).op("Constant", {}, {tensor_attribute("value", make_floats({0}, {}))});
  }

  void group_weights() {
    std::map<std::pair<std::set<ValueId>, std::int64_t>, std::size_t> groups;
    for (const Weight& weight : analysed_.weights) {
      const auto taps = taps_.find(&weight);
      if (taps == taps_.end()) continue;
      const auto [group, is_new] = groups.try_emplace({taps->second, weight.depth()}, result_.inputs.size());
      if (is_new) {
        result_.inputs.push_back({.depth = weight.depth()});
        for (const ValueId tap : taps->second) result_.inputs.back().outputs.push_back(outputs_.at(tap));
      }
      result_.inputs[group->second].weights.push_back(weight.value);
    }
  }

  void copy_static_values() {
    const Graph& original = analysed_.model.graph;
    std::vector<IntegerNode> weighted;
    for (const Node& node : original.nodes) {
      if (const auto member = as_weighted_node(analysed_.usage, node, only_static_)) weighted.push_back(*member);
    }
    std::set<ValueId> values;
    for (const IntegerNode& member :
         find_integer_region(original, analysed_.usage, weighted, [](const auto&) { return true; })) {
      values.insert(member.inputs().begin(), member.inputs().end());
      if (member.output != kAbsent) values.insert(member.output);
    }
    Builder builder = at_end_of(result_.model.graph);
    for (const ValueId value : values) {
      if (types_[value].element != ElementType::kFloat) continue;
      result_.copies.push_back({builder.op("Identity", {value}), value});
      editor_.add_output(result_.model.graph, float_output(result_.copies.back().output));
    }
  }

  const AnalysedModel& analysed_;
  bool only_static_;
  std::vector<InferredType> types_;
  InstrumentedModel result_;
  Editor editor_;
  ValueId flat_ = kAbsent;
  ValueId zero_ = kAbsent;
  std::unordered_map<const Node*, const Weight*> products_;
  std::unordered_map<const Weight*, std::set<ValueId>> taps_;
  std::unordered_map<ValueId, ValueId> outputs_;  // For each value that is shown, the model's output.
};

}  // namespace

InstrumentedModel instrument(const AnalysedModel& analysed, bool only_static) {
  return Instrumenter(analysed, only_static).finish();
}

}  // namespace onnxq
