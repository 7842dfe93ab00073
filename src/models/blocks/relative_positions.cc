#include "models/blocks/relative_positions.h"

#include <algorithm>
#include <cstdlib>

#include "base/elementary.h"
#include "models/blocks/layers.h"

namespace onnxq::models {
namespace {

// Each near distance has a bucket, and far ones are spaced by their logarithm. In float32, as transformers rounds.
std::int64_t bucket_of(std::int64_t distance, std::int64_t buckets, std::int64_t farthest) {
  const std::int64_t exact = buckets / 2;
  if (distance < exact) return distance;
  const auto logarithm = [](double ratio) { return static_cast<float>(elementary::log(ratio)); };
  const float share = logarithm(static_cast<float>(distance) / static_cast<float>(exact)) /
                      logarithm(static_cast<double>(farthest) / static_cast<double>(exact));
  return std::min(exact + static_cast<std::int64_t>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

}  // namespace

Value RelativePositions::bias(const Module& table, const Value& distances) const {
  const std::int64_t each_way = is_causal ? buckets : buckets / 2;
  const std::int64_t nearest = is_causal ? 0 : -farthest;
  Dims bucket_by_distance;
  for (std::int64_t distance = nearest; distance <= farthest; ++distance)
    bucket_by_distance.push_back((distance < 0 ? each_way : 0) + bucket_of(std::abs(distance), each_way, farthest));
  const Value places = op("Clip", {distances, integer(nearest), integer(farthest)}) - integer(nearest);
  return unsqueeze(transpose(embed(gather(list(bucket_by_distance), places), table, buckets, heads), {2, 0, 1}), {0});
}

}  // namespace onnxq::models
