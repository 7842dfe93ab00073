// A few elements of each weight sort the weights into groups that may be equal; whole comparisons then decide. So a
// model without duplicates costs a few small reads for each weight, and no pass over them.
#include "passes/merge_duplicates.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "analyse/weights.h"
#include "encode/stored_values.h"

namespace onnxq {
namespace {

constexpr std::size_t kSamples = 6;
// Each round finds the copies of one member of each group. The cap keeps many near-copies from taking quadratic time.
constexpr int kMostRounds = 8;

using Fingerprint = std::tuple<ElementType, Dims, std::array<std::uint32_t, kSamples>>;

struct Member {
  const Initializer* initializer = nullptr;
  bool transposed = false;  // Whether it is its transpose that has the group's fingerprint.
};

using Group = std::vector<Member>;

Fingerprint fingerprint(const Tensor& tensor, bool transposed) {
  Dims dims = tensor.dims;
  if (transposed) std::ranges::reverse(dims);
  const auto width = static_cast<std::size_t>(bit_width(tensor.type) / 8);
  std::array<std::uint32_t, kSamples> samples{};
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    auto index =
        static_cast<std::int64_t>(((sample + 1) * kGoldenRatio >> 8U) % static_cast<std::uint64_t>(tensor.elements()));
    if (transposed) index = (index % dims[1] * dims[0]) + (index / dims[1]);
    tensor.bytes->read(static_cast<std::uint64_t>(index) * width,
                       std::as_writable_bytes(std::span(&samples[sample], 1)).first(width));
  }
  return {tensor.type, std::move(dims), samples};
}

std::vector<Group> group_weights(const Graph& graph) {
  std::unordered_set<ValueId> inputs;
  for (const ValueInfo& input : graph.inputs) inputs.insert(input.value);

  std::map<Fingerprint, Group> groups;
  for (const Initializer& initializer : graph.initializers) {
    const Tensor& tensor = *initializer.tensor;
    if (!is_weight_sized(tensor) || inputs.contains(initializer.value)) continue;
    const Fingerprint straight = fingerprint(tensor, false);
    const Fingerprint turned = tensor.rank() == 2 ? fingerprint(tensor, true) : straight;
    groups[std::min(straight, turned)].push_back({&initializer, turned < straight});
  }

  std::vector<Group> result;
  for (auto& [key, group] : groups) {
    // The first is the one to stay. Of a table and its transpose that should be the table, which has more rows.
    std::ranges::stable_sort(group, std::greater<>(),
                             [](const Member& member) { return member.initializer->tensor->dims.front(); });
    result.push_back(std::move(group));
  }
  return result;
}

// Compares the first of each group with the others, and takes it and its copies out of the group.
void merge_round(std::vector<Group>& groups, Workers& workers, std::vector<Node>& aliases) {
  std::erase_if(groups, [](const Group& group) { return group.size() < 2; });
  std::vector<Comparison> comparisons;
  for (const Group& group : groups) {
    for (const Member& member : std::span(group).subspan(1)) {
      comparisons.push_back(
          {group[0].initializer->tensor, member.initializer->tensor, group[0].transposed != member.transposed});
    }
  }
  if (comparisons.empty()) return;

  const std::vector<bool> equal = compare_tensors(comparisons, workers);
  std::size_t next = 0;
  for (Group& group : groups) {
    Group rest;
    for (const Member& member : std::span(group).subspan(1)) {
      if (equal[next]) {
        Node& alias = aliases.emplace_back(make_node(comparisons[next].transposed ? "Transpose" : "Identity",
                                                     {group[0].initializer->value}, {member.initializer->value}));
        if (comparisons[next].transposed) alias.set(ints_attribute("perm", {1, 0}));
      } else {
        rest.push_back(member);
      }
      ++next;
    }
    group = std::move(rest);
  }
}

}  // namespace

void merge_duplicates(ModelGraph& model, Workers& workers) {
  Graph& graph = model.graph;
  std::vector<Group> groups = group_weights(graph);
  std::vector<Node> aliases;
  for (int round = 0; round < kMostRounds; ++round) merge_round(groups, workers, aliases);

  std::unordered_set<ValueId> merged;
  for (const Node& alias : aliases) merged.insert(alias.output());
  std::erase_if(graph.initializers, [&](const Initializer& initializer) { return merged.contains(initializer.value); });
  graph.nodes.insert(graph.nodes.begin(), aliases.begin(), aliases.end());
}

}  // namespace onnxq
