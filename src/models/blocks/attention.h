// Attention, and the masks that it takes.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <span>

#include "models/value.h"

namespace onnxq::models {

struct Heads {
  std::int64_t count = 1;
  std::int64_t width = 1;
  std::int64_t groups = count;  // Of heads that share keys and values.
  double scale = 1 / std::sqrt(static_cast<double>(width));
  double cap = 0;  // Unless zero, each score s becomes cap * tanh(s / cap).
};

// Each [batch, steps, heads * width], or [batch, heads, steps, width] once it is split.
struct Projected {
  Value query;
  Value key;
  Value value;
};

Projected as_projected(std::span<const Value> three);
Projected split_heads(const Projected& merged, const Heads& heads);

// Returns [batch, steps, heads * width]. `bias` may be absent. `weights`, unless null, gets the softmax.
Value attend(const Projected& split, const Heads& heads, const Value& bias = {}, Value* weights = nullptr);

// [queries, keys] of how many steps each key lies behind each query. Both arguments are lists of positions.
Value distances(const Value& queries, const Value& keys);
// Hides the keys where `mask`, of [batch, keys], is zero.
Value padding_bias(const Value& mask);
// Also hides the keys whose distance is not within [nearest, farthest]. `mask` may be absent. A step always sees
// itself, since a row with nothing to see would give NaN in float16.
Value window_bias(const Value& mask, const Value& distances, std::int64_t nearest, std::int64_t farthest = INT64_MAX,
                  float hidden = std::numeric_limits<float>::lowest());

}  // namespace onnxq::models
