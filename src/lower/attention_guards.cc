#include "lower/attention_guards.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "graph/shapes.h"
#include "lower/branches.h"
#include "lower/lowering.h"

namespace onnxq {
namespace {

// Shaders work on four channels at a time.
constexpr std::int64_t kSpareChannels = 4;
constexpr std::int64_t kOpsetWithUnlikeBranches = 11;

enum Input : std::uint8_t { kQuery, kKey, kValue, kProjectionBias, kPaddingMask, kScoreBias, kPastKey, kPastValue };

bool is_plain_attention(const Node& node) {
  return node.is_microsoft("MultiHeadAttention") && node.int_or("num_heads", 0) > 0 && node.output() != kAbsent &&
         node.input(kValue) != kAbsent && node.input(kProjectionBias) == kAbsent &&
         node.input(kPaddingMask) == kAbsent && node.inputs.size() <= kPastValue + 1 &&
         (node.outputs.size() == 1 ? node.inputs.size() <= kPastKey
                                   : node.outputs.size() == 3 && std::ranges::count(node.outputs, kAbsent) == 0);
}

ValueId with_spare_channels(Builder& builder, ValueId four_axes) {
  const Dims pads = {0, 0, 0, 0, 0, 0, 0, kSpareChannels};
  return builder.opset() >= 11 ? builder.op("Pad", {four_axes, builder.list(pads)})
                               : builder.op("Pad", {four_axes}, {ints_attribute("pads", pads)});
}

class Guard {
 public:
  Guard(ModelGraph& model, std::vector<InferredType> types) : editor_(model), shapes_(editor_, std::move(types)) {}

  void apply() && {
    std::vector<const Node*> found;
    std::set<const Graph*> guarded;
    editor_.walk([&](const Node& node) {
      shapes_.infer(node);
      if (is_plain_attention(node)) found.push_back(&node);
      if (is_guard(node)) for_each_subgraph(node, [&](const Graph& branch) { guarded.insert(&branch); });
    });
    for (const Node* node : found) {
      const std::int64_t steps = shapes_.fixed_size(node->input(kQuery), 1);
      const std::int64_t width = head_width(*node, kValue);
      if (shapes_.rank(node->input(kQuery)) != 3 || width <= 0 || width != head_width(*node, kQuery) ||
          (steps >= 0 && steps < kFewestLongSteps) || guarded.contains(&Editor::graph_of(*node)))
        continue;
      if (node->outputs.size() > 1 || editor_.producer(node->input(kValue)) == nullptr) {
        branch_on_steps(*node, width);
      } else {
        widen(*node, width);
      }
    }
    editor_.finish();
  }

 private:
  // An optimised model has them already when it is quantized.
  bool is_guard(const Node& node) {
    const Node* test = node.is("If") ? editor_.producer(node.input(0)) : nullptr;
    return test != nullptr && test->is("Less") && shapes_.integers(test->input(1)) == Dims{kFewestLongSteps};
  }

  // Not above 0 if it is unknown.
  std::int64_t head_width(const Node& node, Input input) {
    const std::int64_t rank = shapes_.rank(node.input(input));
    if (rank == 4) return shapes_.fixed_size(node.input(input), 3);
    return rank == 3 ? shapes_.fixed_size(node.input(input), 2) / node.int_or("num_heads", 1) : 0;
  }

  // The node for all steps, with wider values. Runtimes take those only as [batch, steps, heads * width].
  ValueId attend(Builder& builder, const Node& like, ValueId keys, ValueId values, std::int64_t width) {
    const std::int64_t heads = like.int_or("num_heads", 1);
    const auto reshape = [&](ValueId value, const Dims& dims) {
      return builder.op("Reshape", {value, builder.list(dims)});
    };
    if (like.outputs.size() > 1 || shapes_.rank(values) == 4) {
      keys = reshape(builder.transpose(keys, {0, 2, 1, 3}), {0, 0, heads * width});
      values = builder.transpose(values, {0, 2, 1, 3});
    } else {
      values = reshape(values, {0, 0, heads, width});
    }
    values = reshape(with_spare_channels(builder, values), {0, 0, heads * (width + kSpareChannels)});
    std::vector<ValueId> inputs = {like.input(kQuery), keys, values};
    if (like.input(kScoreBias) != kAbsent) inputs.insert(inputs.end(), {kAbsent, kAbsent, like.input(kScoreBias)});
    return builder.op(like.op_type, std::move(inputs), like.attributes, kMicrosoftDomain);
  }

  // Whether all that reads the result is a Reshape, perhaps behind a Cast, that takes no size but the batch's from it.
  bool is_only_reshaped(ValueId result) {
    if (!editor_.is_read_once(result) || editor_.model().opset() < kOpsetWithUnlikeBranches) return false;
    const Node& reader = *editor_.readers(result).front().node;
    if (reader.is("Cast")) return is_only_reshaped(reader.output());
    const Elements* sizes = reader.is("Reshape") ? shapes_.elements(reader.input(1)) : nullptr;
    return sizes != nullptr && !sizes->empty() && std::count(sizes->begin() + 1, sizes->end(), Size{0}) == 0;
  }

  ValueId without_spare_channels(Builder& builder, const Node& node, ValueId wide, std::int64_t width) {
    if (is_only_reshaped(node.output()))
      return builder.slice(builder.op("Reshape", {wide, builder.list({0, -1, width + kSpareChannels})}), 2, 0, width);
    const std::int64_t heads = node.int_or("num_heads", 1);
    const ValueId split = builder.op("Reshape", {wide, builder.list({0, 0, heads, width + kSpareChannels})});
    return builder.op("Reshape", {builder.slice(split, 3, 0, width), builder.list({0, 0, heads * width})});
  }

  void widen(const Node& node, std::int64_t width) {
    Builder builder(editor_, node);
    const ValueId wide = attend(builder, node, node.input(kKey), node.input(kValue), width);
    builder.finish(without_spare_channels(builder, node, wide, width), node.output(), node.name);
  }

  // Layers whose queries have the same number of steps share the test.
  ValueId has_few_steps(const Node& node) {
    const ValueId query = node.input(kQuery);
    const bool has_bias =
        shapes_.rank(node.input(kScoreBias)) == 4 && (*shapes_.shape(node.input(kScoreBias)))[2] != Size{1};
    const ValueId measured = has_bias ? node.input(kScoreBias) : query;
    const std::int64_t axis = has_bias ? 2 : 1;
    ValueId& test = tests_[{&Editor::graph_of(node), (*shapes_.shape(measured))[axis]}];
    if (test == kAbsent) {
      Builder builder(editor_, node);
      test = builder.op("Less", {axis_size(builder, measured, axis), builder.list({kFewestLongSteps})});
    }
    return test;
  }

  // Any query of one step, for a node whose result is not needed. Layers share it.
  ValueId idle_query(const Node& node) {
    const ValueId query = node.input(kQuery);
    const SymbolicShape& axes = *shapes_.shape(query);
    ValueId& idle = idle_queries_[{&Editor::graph_of(node), axes[0], axes[2], shapes_.type(query)}];
    if (idle == kAbsent) idle = Builder(editor_, node).slice(query, 1, 0, 1);
    return idle;
  }

  // A node for one step extends the cache, which the node for all steps then reads.
  std::vector<ValueId> for_many_steps(Builder& builder, const Node& node, ValueId idle, std::int64_t width) {
    std::vector<ValueId> results = {kAbsent, node.input(kKey), node.input(kValue)};
    if (node.outputs.size() > 1) {
      Node extending = node;
      extending.inputs[kQuery] = idle;
      if (node.input(kScoreBias) != kAbsent) extending.inputs[kScoreBias] = kAbsent;
      while (extending.inputs.back() == kAbsent) extending.inputs.pop_back();
      results = copy_of(builder, std::move(extending));
    }
    const ValueId wide = attend(builder, node, results[1], results[2], width);
    results.resize(node.outputs.size());
    results[0] = without_spare_channels(builder, node, wide, width);
    return results;
  }

  void branch_on_steps(const Node& node, std::int64_t width) {
    const ElementType type = shapes_.type(node.output());
    const ValueId idle = node.outputs.size() > 1 ? idle_query(node) : kAbsent;
    replace_by_branches(editor_, node, has_few_steps(node), type, [&](Builder& builder, bool is_short) {
      return is_short ? copy_of(builder, node) : for_many_steps(builder, node, idle, width);
    });
  }

  Editor editor_;
  Shapes shapes_;
  std::map<std::pair<const Graph*, Size>, ValueId> tests_;
  std::map<std::tuple<const Graph*, Size, Size, ElementType>, ValueId> idle_queries_;
};

}  // namespace

void guard_long_attention(ModelGraph& model) {
  bool is_needed = false;
  for_each_node(model.graph, [&](const Node& node) { is_needed = is_needed || is_plain_attention(node); });
  if (is_needed) Guard(model, infer_types(model)).apply();
}

}  // namespace onnxq
