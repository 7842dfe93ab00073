#include "analyse/regularity.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>
#include <vector>

#include "encode/stored_values.h"

namespace onnxq {
namespace {

constexpr std::int64_t kRuns = 8;
constexpr std::int64_t kRunLength = 512;
// Four coordinates for each of up to twelve boxes in a cell.
constexpr std::size_t kLongestPeriod = 48;
constexpr std::int64_t kShortestWave = 32;
// What a window of 64 samples leaves is 0.013; what noise leaves is 2.
constexpr double kLargestWaveResidual = 0.05;
// The rows of a bank differ in frequency.
constexpr double kLeastRatioSpread = 0.05;

std::vector<float> read_run(const Tensor& tensor, std::int64_t first, std::int64_t length) {
  std::vector<float> values(static_cast<std::size_t>(length));
  read_floats(tensor, first, values);
  return values;
}

// One of kRuns runs that are spread over the tensor.
std::vector<float> spread_run(const Tensor& tensor, std::int64_t run) {
  return read_run(tensor, (tensor.elements() - kRunLength) / (kRuns - 1) * run, kRunLength);
}

enum class Course : std::uint8_t { kIrregular, kLevel, kSloping };

// Of the values that lie `period` apart. A quarter of them may be where a row of the grid ends.
Course course_of(std::span<const float> values, std::size_t period) {
  const std::size_t count = values.size() - 2 * period;
  std::size_t bends = 0;
  std::size_t slopes = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const float step = values[i + period] - values[i];
    const float next = values[i + 2 * period] - values[i + period];
    if (std::abs(next - step) <= 1e-3F * std::abs(step)) {
      slopes += step != 0 ? 1 : 0;
    } else if (++bends > count / 4) {
      return Course::kIrregular;
    }
  }
  return slopes > count / 16 ? Course::kSloping : Course::kLevel;
}

// In a sinusoid, the sum of a value's two neighbours is a fixed multiple of it, which is returned.
std::optional<double> sinusoid_ratio(std::span<const float> values) {
  double own = 0;
  double neighbours = 0;
  double both = 0;
  for (std::size_t i = 1; i + 1 < values.size(); ++i) {
    const double value = values[i];
    const double sum = static_cast<double>(values[i - 1]) + values[i + 1];
    own += value * value;
    neighbours += sum * sum;
    both += value * sum;
  }
  const bool fits = own > 0 && neighbours - (both * both / own) <= kLargestWaveResidual * own;
  return fits ? std::optional(both / own) : std::nullopt;
}

}  // namespace

bool is_grid(const Tensor& tensor) {
  bool slopes = false;
  std::int64_t irregular = 0;
  for (std::int64_t run = 0; run < kRuns; ++run) {
    const std::vector<float> values = spread_run(tensor, run);
    Course course = Course::kIrregular;
    for (std::size_t period = 1; period <= kLongestPeriod && course != Course::kSloping; ++period) {
      course = std::max(course, course_of(values, period));
    }
    slopes |= course == Course::kSloping;
    if (course == Course::kIrregular && ++irregular > kRuns / 4) return false;
  }
  return slopes;
}

bool is_wave_bank(const Tensor& tensor) {
  const auto dims = std::views::reverse(tensor.dims);
  const std::int64_t length = *std::ranges::find_if(dims, [](std::int64_t dim) { return dim > 1; });
  if (length < kShortestWave) return false;
  const std::int64_t rows = tensor.elements() / length;
  std::int64_t others = 0;
  std::vector<double> ratios;
  for (std::int64_t run = 0; run < kRuns; ++run) {
    // Within the first half of the row, since cosines and sines may stand side by side.
    const std::int64_t row = rows / (2 * kRuns + 1) * (2 * run + 1) + (rows > 2 * kRuns ? 0 : run % rows);
    const std::vector<float> values =
        read_run(tensor, (row * length) + (length / 16), std::min(length / 8 * 3, kRunLength));
    const auto [low, high] = std::ranges::minmax(values);
    if (const auto ratio = low < 0 && high > 0 ? sinusoid_ratio(values) : std::nullopt) {
      ratios.push_back(*ratio);
    } else if (++others > 3) {
      return false;
    }
  }
  return std::ranges::max(ratios) - std::ranges::min(ratios) > kLeastRatioSpread;
}

bool is_filter_bank(const Tensor& tensor) {
  std::int64_t zeros = 0;
  for (std::int64_t run = 0; run < kRuns; ++run) {
    const std::vector<float> values = spread_run(tensor, run);
    if (std::ranges::any_of(values, [](float value) { return value < 0; })) return false;
    zeros += std::ranges::count(values, 0.0F);
  }
  return zeros * 4 >= kRuns * kRunLength * 3 && zeros < kRuns * kRunLength;
}

}  // namespace onnxq
