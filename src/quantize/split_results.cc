#include "quantize/split_results.h"

#include <utility>
#include <vector>

namespace onnxq {
namespace {

constexpr std::int64_t kOpsetWithSplitInput = 13;

// Parts that are kAbsent get new values.
std::vector<ValueId> split(Builder& builder, ValueId whole, const Dims& widths, std::vector<ValueId> parts = {}) {
  parts.resize(widths.size(), kAbsent);
  for (ValueId& part : parts) {
    if (part == kAbsent) part = builder.value("part");
  }
  Node node = make_node("Split", {whole}, parts, {int_attribute("axis", -1)});
  if (builder.opset() >= kOpsetWithSplitInput) {
    node.inputs.push_back(builder.list(widths));
  } else {
    node.set(ints_attribute("split", widths));
  }
  builder.add(std::move(node));
  return parts;
}

}  // namespace

ValueId add_refinements(Builder& builder, ValueId whole, std::int64_t channels, std::int64_t refined) {
  if (refined == 0) return whole;
  if (refined == channels) return builder.op("Add", split(builder, whole, {channels, refined}));
  const std::vector<ValueId> parts = split(builder, whole, {refined, channels - refined, refined});
  return builder.op("Concat", {builder.op("Add", {parts[0], parts[2]}), parts[1]}, {int_attribute("axis", -1)});
}

void split_joined(Builder& builder, ValueId whole, Dims widths, const Refined& refined,
                  std::span<const ValueId> outputs) {
  std::vector<ValueId> parts(outputs.begin(), outputs.end());
  if (refined.count == 0) {
    split(builder, whole, widths, std::move(parts));
    return;
  }
  std::size_t chosen = 0;
  for (std::int64_t first = 0; first < refined.first; ++chosen) first += widths[chosen];
  parts[chosen] = kAbsent;
  widths.push_back(refined.count);
  parts = split(builder, whole, widths, std::move(parts));
  builder.add(make_node("Add", {parts[chosen], parts.back()}, {outputs[chosen]}));
}

}  // namespace onnxq
