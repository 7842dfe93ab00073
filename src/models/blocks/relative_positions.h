#pragma once

#include <cstdint>

#include "models/module.h"

namespace onnxq::models {

// T5's bias for attention: a learned number for each head and each bucket of distances.
struct RelativePositions {
  std::int64_t heads = 1;
  std::int64_t buckets = 32;
  std::int64_t farthest = 128;  // Greater distances share the last bucket.
  bool is_causal = false;       // Else half of the buckets are for later keys.

  bool is_sound() const { return buckets >= 4 && farthest > buckets / (is_causal ? 2 : 4); }
  // [1, heads, queries, keys], from distances() of attention.h.
  Value bias(const Module& table, const Value& distances) const;
};

}  // namespace onnxq::models
