#include "measure/instrument.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "analyse/integer_region.h"
#include "graph/builder.h"
#include "graph/types.h"
#include "measure/outlets.h"

namespace onnxq {
namespace {

constexpr const char* kStem = "onnxq.observed";

// Whether the node's result has the elements of its first input, if that is float32, and so that input's range.
bool rearranges(const Node& node) {
  constexpr auto kOperators = std::to_array<std::string_view>(
      {"Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"});
  if (node.is("Cast")) return node.int_or("to", 0) == static_cast<std::int64_t>(ElementType::kFloat);
  return node.is_standard() && std::ranges::count(kOperators, node.op_type) > 0;
}

class Instrumenter {
 public:
  Instrumenter(const AnalysedModel& analysed, const Observing& observing)
      : analysed_(analysed),
        observing_(observing),
        types_(infer_types(analysed.model)),
        result_{analysed.model},
        editor_(result_.model),
        outlets_(editor_) {
    Builder builder = at_end_of(result_.model.graph);
    flat_ = builder.constant("flat", make_int64s(Dims{-1}));
    for (const Weight& weight : analysed.weights) {
      for (const Reader& reader : weight.readers) {
        if (!observing.only_static && reader.role == Role::kProduct && reader.channels == weight.channels)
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

  // Counts a product towards the slice, and returns whether it begins a new one.
  bool starts_slice(const Weight& weight, bool has_new_input) {
    const auto depth = static_cast<std::uint64_t>(weight.depth());
    const std::uint64_t bytes = weight.tensor->byte_size();
    const bool starts = observing_.slice_bytes > 0 && held_bytes_ > 0 && held_bytes_ + bytes > observing_.slice_bytes;
    // The input is shown ahead of the product, so its Hessian belongs to the slice that ends.
    held_bytes_ = starts ? bytes : held_bytes_ + bytes + (has_new_input ? sizeof(float) * depth * depth : 0);
    return starts;
  }

  // `graph` is a copy of `original`. Each observer follows its value at once, so that a runtime can free that.
  void edit(const Graph& original, const Graph& graph) {
    const std::vector<const Node*> nodes = editor_.nodes_of(graph);
    InstrumentedModel::Extremes extremes;
    std::vector<ValueId> ends;
    std::unordered_map<ValueId, std::array<ValueId, 2>> ends_of;
    const auto record = [&](ValueId value, std::array<ValueId, 2> both) {
      ends_of[value] = both;
      ends.insert(ends.end(), both.begin(), both.end());
      extremes.values.push_back(value);
    };
    const auto show_extremes = [&](Editor::Place place) {
      if (ends.empty()) return;
      extremes.output = outlets_.expose(
          Builder(editor_, place, kStem).op("Concat", std::exchange(ends, {}), {int_attribute("axis", 0)}));
      result_.extremes.push_back(std::exchange(extremes, {}));
    };
    const auto observe = [&](Editor::Place place, ValueId value) {
      if (!observing_.extremes || value == kAbsent || types_[value].element != ElementType::kFloat ||
          types_[value].nesting > 0 || analysed_.usage.constant(value))
        return;
      Builder builder(editor_, place, kStem);
      const auto least = [&](ValueId of) { return builder.op("Reshape", {builder.op("ReduceMin", {of}), flat_}); };
      // The ReduceMax of onnxruntime 1.20.1 fails on an empty value.
      record(value, {least(value), builder.op("Neg", {least(builder.op("Neg", {value}))})});
    };

    const Editor::Place start = editor_.start_of(graph);
    for (const ValueInfo& input : original.inputs) observe(start, input.value);
    std::map<std::pair<ValueId, bool>, ValueId> taps;
    for (std::size_t index = 0; index < original.nodes.size(); ++index) {
      const Node& source = original.nodes[index];
      if (const auto product = products_.find(&source); product != products_.end()) {
        const bool transposed = source.int_or("transA", 0) != 0;
        ValueId& tap = taps[{source.input(0), transposed}];
        const bool is_new = tap == kAbsent;
        if (is_new) {
          Builder builder(editor_, Editor::before(*nodes[index]), kStem);
          const ValueId input = transposed ? builder.transpose(source.input(0)) : source.input(0);
          tap = outlets_.expose(builder.op("Cast", {input}, {cast_to(ElementType::kFloat)}));
        }
        taps_[product->second].insert(tap);
        if (&graph == &result_.model.graph && starts_slice(*product->second, is_new)) {
          show_extremes(Editor::before(*nodes[index]));
          result_.starts.push_back(source.output());
        }
      }
      for (const Outlets::Branch& branch : outlets_.branches(*nodes[index])) {
        edit(source.attribute(branch.name)->graphs.front(), *branch.graph);
      }
      if (rearranges(source) && source.output() != kAbsent) {
        if (analysed_.usage.constant(source.input(0))) continue;
        if (const auto known = ends_of.find(source.input(0)); known != ends_of.end()) {
          record(source.output(), known->second);
          continue;
        }
      }
      const Editor::Place behind = Editor::after(*nodes[index]);
      for (const ValueId output : source.outputs) observe(behind, output);
    }
    show_extremes(editor_.end_of(graph));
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
      if (const auto member = as_weighted_node(analysed_.usage, node, observing_.only_static))
        weighted.push_back(*member);
    }
    std::set<ValueId> values;
    for (const IntegerNode& member :
         find_integer_region(original, analysed_.usage, weighted, [](const auto&) { return true; })) {
      values.insert(member.inputs().begin(), member.inputs().end());
      if (member.output != kAbsent) values.insert(member.output);
    }
    for (const ValueId value : values) {
      if (types_[value].element != ElementType::kFloat) continue;
      const Node* producer = editor_.producer(value);
      Builder builder(editor_, producer != nullptr ? Editor::after(*producer) : editor_.start_of(result_.model.graph),
                      kStem);
      result_.copies.push_back({builder.op("Identity", {value}), value});
      editor_.add_output(result_.model.graph, float_port(result_.copies.back().output));
    }
  }

  const AnalysedModel& analysed_;
  Observing observing_;
  std::uint64_t held_bytes_ = 0;
  std::vector<InferredType> types_;
  InstrumentedModel result_;
  Editor editor_;
  Outlets outlets_;
  ValueId flat_ = kAbsent;
  std::unordered_map<const Node*, const Weight*> products_;
  std::unordered_map<const Weight*, std::set<ValueId>> taps_;
};

}  // namespace

InstrumentedModel instrument(const AnalysedModel& analysed, const Observing& observing) {
  return Instrumenter(analysed, observing).finish();
}

}  // namespace onnxq
