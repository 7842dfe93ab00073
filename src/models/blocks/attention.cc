#include "models/blocks/attention.h"

#include <limits>
#include <utility>
#include <vector>

#include "graph/raised.h"

namespace onnxq::models {
namespace {

Value is_kept(const Value& mask) { return cast(unsqueeze(mask, {1, 2}), ElementType::kBool); }

Value as_bias(const Value& is_seen, float hidden) { return op("Where", {is_seen, number(0), number(hidden)}); }

}  // namespace

Projected as_projected(std::span<const Value> three) { return {three[0], three[1], three[2]}; }

Projected split_heads(const Projected& merged, const Heads& heads) {
  const auto split = [&](const Value& x, std::int64_t count) {
    return transpose(reshape(x, {0, 0, count, heads.width}), {0, 2, 1, 3});
  };
  return {split(merged.query, heads.count), split(merged.key, heads.groups), split(merged.value, heads.groups)};
}

Value attend(const Projected& split, const Heads& heads, const Value& bias, Value* weights) {
  std::vector<Attribute> attributes = {float_attribute("scale", static_cast<float>(heads.scale)),
                                       float_attribute("cap", static_cast<float>(heads.cap))};
  const Value result = op(raised::kAttention, {split.query, split.key, split.value, bias}, std::move(attributes),
                          raised::kDomain, weights != nullptr ? 2 : 1);
  if (weights != nullptr) *weights = result.sibling(1);
  return reshape(transpose(result, {0, 2, 1, 3}), {0, 0, heads.count * heads.width});
}

Value distances(const Value& queries, const Value& keys) { return unsqueeze(queries, {1}) - keys; }

Value padding_bias(const Value& mask) {
  // Guidance masks a whole row. With the lowest float32, that gives NaN on WebGPU in Transformers.js 3.
  constexpr float kHidden = -1e30F;
  return as_bias(is_kept(mask), kHidden);
}

Value window_bias(const Value& mask, const Value& distances, std::int64_t nearest, std::int64_t farthest,
                  float hidden) {
  const Value distance = unsqueeze(distances, {0, 1});
  Value is_seen = op("Greater", {distance, integer(nearest - 1)});
  if (farthest != INT64_MAX) is_seen = op("And", {is_seen, op("Less", {distance, integer(farthest + 1)})});
  if (!mask) return as_bias(is_seen, hidden);
  // Not by Or, for which Transformers.js 4 would fetch the result of And back from the GPU.
  return op("Where",
            {op("Equal", {distance, integer(0)}), number(0), as_bias(op("And", {is_seen, is_kept(mask)}), hidden)});
}

}  // namespace onnxq::models
