#include "analyse/depth_profile.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "encode/stored_values.h"

namespace onnxq {
namespace {

constexpr std::int64_t kElementsPerRead = std::int64_t{1} << 15;

// In a fixed order that the compiler can still vectorise.
float sum_of_magnitudes(std::span<const float> values) {
  constexpr std::size_t kLanes = 16;
  std::array<float, kLanes> sums{};
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) sums[lane] += std::abs(values[lane]);
  }
  for (const float value : values) sums[0] += std::abs(value);
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

// Calls `visit(row, values)` with the first `width` values of every `step`-th row.
template <typename Visit>
void for_sampled_rows(const Weight& weight, std::int64_t step, std::int64_t width, const Visit& visit) {
  const bool contiguous = step == 1 && width == weight.columns();
  const std::int64_t rows_per_read = contiguous ? std::max<std::int64_t>(1, kElementsPerRead / width) : 1;
  std::vector<float> buffer(static_cast<std::size_t>(rows_per_read * width));
  for (std::int64_t first = 0; first < weight.channels.rows; first += step * rows_per_read) {
    const std::int64_t count = std::min(rows_per_read, weight.channels.rows - first);
    read_floats(*weight.tensor, first * weight.columns(), std::span(buffer).first(count * width));
    for (std::int64_t row = 0; row < count; ++row)
      visit(first + row, std::span<const float>(buffer).subspan(row * width, width));
  }
}

}  // namespace

std::vector<float> relative_to_median(std::vector<float> sizes) {
  float median = 0;
  if (std::ranges::all_of(sizes, [](float size) { return std::isfinite(size); })) {
    std::vector<float> sorted = sizes;
    const auto middle = sorted.begin() + std::ssize(sorted) / 2;
    std::ranges::nth_element(sorted, middle);
    median = *middle;
  }
  for (float& size : sizes) size = median > 0 ? size / median : 1;
  return sizes;
}

std::vector<float> mean_magnitudes(const Weight& weight, std::int64_t most_channels) {
  std::vector<float> sizes(static_cast<std::size_t>(weight.depth()));
  std::int64_t count = std::min(weight.columns(), most_channels);
  if (weight.channels.axis == Axis::kColumns) {
    for_sampled_rows(weight, 1, count,
                     [&](std::int64_t row, std::span<const float> values) { sizes[row] = sum_of_magnitudes(values); });
  } else {
    const std::int64_t step = std::max<std::int64_t>(1, weight.channels.rows / most_channels);
    count = ceil_div(weight.channels.rows, step);
    for_sampled_rows(weight, step, weight.columns(), [&](std::int64_t, std::span<const float> values) {
      add_magnitudes({values, 1, values.size(), true}, sizes);
    });
  }
  for (float& size : sizes) size /= static_cast<float>(count);
  return sizes;
}

void add_magnitudes(const kernels::Channels& channels, std::span<float> sums) {
  if (!channels.are_rows) {
    for (std::size_t step = 0; step < channels.depth; ++step)
      sums[step] += sum_of_magnitudes(channels.values.subspan(step * channels.count, channels.count));
    return;
  }
  for (std::size_t channel = 0; channel < channels.count; ++channel) {
    const std::span<const float> values = channels.values.subspan(channel * channels.depth, channels.depth);
    for (std::size_t step = 0; step < values.size(); ++step) sums[step] += std::abs(values[step]);
  }
}

}  // namespace onnxq
