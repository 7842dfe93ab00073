#include "lower/grouped_attention_guards.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "encode/stored_values.h"
#include "graph/constants.h"
#include "graph/types.h"
#include "lower/branches.h"
#include "lower/lowering.h"

namespace onnxq {
namespace {

constexpr std::size_t kBias = 10;
constexpr std::size_t kSink = 11;
constexpr std::int64_t kMostHeads = 4096;
constexpr float kLowSink = -60000;  // Within float16.

bool is_plain(const Node& node) {
  const std::int64_t heads = node.int_or("num_heads", 0);
  return node.is_microsoft("GroupQueryAttention") && node.inputs.size() <= kSink && heads > 0 && heads <= kMostHeads &&
         node.int_or("smooth_softmax", 0) != 1 && std::ranges::count(node.outputs, kAbsent) == 0;
}

Node with_sink(Node node, ValueId sink) {
  node.inputs.resize(kSink, kAbsent);
  node.inputs.push_back(sink);
  node.set(int_attribute("smooth_softmax", 1));
  return node;
}

// The branch's one node, if the branch gives just its outputs.
const Node* sole_node(const Node& choice, std::string_view branch) {
  const Attribute* attribute = choice.attribute(branch);
  if (attribute == nullptr || attribute->graphs.size() != 1) return nullptr;
  const Graph& graph = attribute->graphs.front();
  const bool fits = graph.nodes.size() == 1 && graph.initializers.empty() &&
                    graph.outputs.size() == choice.outputs.size() &&
                    std::ranges::equal(graph.nodes.front().outputs, graph.outputs, {}, {}, &ValueInfo::value);
  return fits ? &graph.nodes.front() : nullptr;
}

bool have_same_settings(const Node& a, const Node& b) {
  return a.op_type == b.op_type && a.domain == b.domain && a.inputs == b.inputs &&
         std::ranges::equal(a.attributes, b.attributes, [](const Attribute& left, const Attribute& right) {
           return left.name == right.name && left.ints == right.ints && left.floats == right.floats;
         });
}

}  // namespace

void guard_grouped_attention(ModelGraph& model) {
  if (std::ranges::none_of(model.graph.nodes, is_plain)) return;
  const std::vector<InferredType> types = infer_types(model);
  Editor editor(model);
  std::map<ValueId, ValueId> tests;
  std::map<std::pair<std::int64_t, ElementType>, ValueId> sinks;
  for (const Node* node : editor.nodes_of(model.graph)) {
    const ElementType type = types[node->output()].element;
    if (!is_plain(*node) || !is_float_or_half(type)) continue;
    Builder builder(editor, *node);
    // Layers that share a bias share the test.
    const bool has_bias = node->input(kBias) != kAbsent;
    const ValueId measured = node->input(has_bias ? kBias : 0);
    ValueId& test = tests[measured];
    if (test == kAbsent)
      test = builder.op("Less", {axis_size(builder, measured, has_bias ? 2 : 1), builder.list({kFewestLongSteps})});
    const std::int64_t heads = node->int_or("num_heads", 0);
    ValueId& sink = sinks[{heads, type}];
    if (sink == kAbsent)
      sink = builder.cast(builder.constant("sink", make_floats({heads}, std::vector(heads, kLowSink))),
                          ElementType::kFloat, type);
    replace_by_branches(editor, *node, test, type, [&](Builder& branch, bool is_short) {
      return copy_of(branch, is_short ? *node : with_sink(*node, sink));
    });
  }
  editor.finish();
}

void unguard_grouped_attention(ModelGraph& model) {
  std::vector<TensorPtr> constants;
  for (Node& choice : model.graph.nodes) {
    const Node* plain = choice.is("If") ? sole_node(choice, "then_branch") : nullptr;
    const Node* sunk = plain != nullptr && is_plain(*plain) ? sole_node(choice, "else_branch") : nullptr;
    if (sunk == nullptr || !have_same_settings(*sunk, with_sink(*plain, sunk->input(kSink)))) continue;
    if (constants.empty()) constants = find_constants(model);
    const TensorPtr& sink = constants[sunk->input(kSink)];
    if (!is_float_vector(sink, plain->int_or("num_heads", 0)) || std::ranges::max(read_floats(*sink)) > kLowSink)
      continue;
    Node node = *plain;
    node.outputs = choice.outputs;
    node.name = choice.name;
    choice = std::move(node);
  }
}

}  // namespace onnxq
