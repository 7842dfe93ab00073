#include "measure/instrument.h"

#include <array>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "analyse/integer_region.h"
#include "graph/builder.h"
#include "graph/types.h"
#include "measure/outlets.h"

namespace onnxq {
namespace {

constexpr const char* kStem = "onnxq.observed";

class Instrumenter {
 public:
  Instrumenter(const AnalysedModel& analysed, bool only_static)
      : analysed_(analysed),
        only_static_(only_static),
        types_(infer_types(analysed.model)),
        result_{analysed.model},
        editor_(result_.model),
        outlets_(editor_) {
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
    edit(analysed_.model.graph, result_.model.graph);
    group_weights();
    copy_static_values();
    editor_.finish();
    return std::move(result_);
  }

 private:
  Builder at_end_of(const Graph& graph) { return {editor_, editor_.end_of(graph), kStem}; }

  // `graph` is a copy of `original`. Each observer follows its value at once, so that a runtime can free that.
  void edit(const Graph& original, const Graph& graph) {
    const std::vector<const Node*> nodes = editor_.nodes_of(graph);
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
          const ValueId input = transposed ? builder.transpose(source.input(0)) : source.input(0);
          tap = outlets_.expose(builder.op("Cast", {input}, {cast_to(ElementType::kFloat)}));
        }
        taps_[product->second].insert(tap);
      }
      for (const Outlets::Branch& branch : outlets_.branches(*nodes[index])) {
        edit(source.attribute(branch.name)->graphs.front(), *branch.graph);
      }
      const Editor::Place behind = Editor::after(*nodes[index]);
      for (const ValueId output : source.outputs) observe(behind, output);
    }

    if (!ends.empty()) {
      extremes.output = outlets_.expose(at_end_of(graph).op("Concat", std::move(ends), {int_attribute("axis", 0)}));
      result_.extremes.push_back(std::move(extremes));
    }
  }

  void group_weights() {
    std::map<std::pair<std::set<ValueId>, std::int64_t>, std::size_t> groups;
    for (const Weight& weight : analysed_.weights) {
      const auto taps = taps_.find(&weight);
      if (taps == taps_.end()) continue;
      const auto [group, is_new] = groups.try_emplace({taps->second, weight.depth()}, result_.inputs.size());
      if (is_new) result_.inputs.push_back({{}, weight.depth(), {taps->second.begin(), taps->second.end()}});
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
      editor_.add_output(result_.model.graph, float_port(result_.copies.back().output));
    }
  }

  const AnalysedModel& analysed_;
  bool only_static_;
  std::vector<InferredType> types_;
  InstrumentedModel result_;
  Editor editor_;
  Outlets outlets_;
  ValueId flat_ = kAbsent;
  ValueId zero_ = kAbsent;
  std::unordered_map<const Node*, const Weight*> products_;
  std::unordered_map<const Weight*, std::set<ValueId>> taps_;
};

}  // namespace

InstrumentedModel instrument(const AnalysedModel& analysed, bool only_static) {
  return Instrumenter(analysed, only_static).finish();
}

}  // namespace onnxq
