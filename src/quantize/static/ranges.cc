#include "quantize/static/ranges.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "encode/stored_values.h"

namespace onnxq {
namespace {

constexpr std::int64_t kOldestOpsetOfRuntimes = 7;
constexpr int kTopCode = 255;
constexpr int kMiddleCode = 128;
// Products of two scales must stay within float32.
constexpr float kWidestRange = 1e15F;
constexpr double kLeastScale = 1e-15;
constexpr int kTriedEnds = 128;

struct Bin {
  double value;
  double count;
};

struct Ends {
  double low;
  double high;
};

std::vector<Bin> read_bins(const Tensor& histogram, const Ends& ends) {
  const std::vector<float> numbers = read_floats(histogram);
  std::vector<Bin> bins;
  for (std::size_t at = 0; at < numbers.size(); at += 2) {
    if (std::isnan(numbers[at]) || !std::isfinite(numbers[at + 1]) || numbers[at + 1] <= 0) continue;
    bins.push_back({std::clamp<double>(numbers[at], ends.low, ends.high), numbers[at + 1]});
  }
  std::ranges::stable_sort(bins, {}, &Bin::value);
  return bins;
}

template <typename Bins>
double value_past(const Bins& bins, double count) {
  double value = 0;
  for (const Bin& bin : bins) {
    value = bin.value;
    count -= bin.count;
    if (count < 0) break;
  }
  return value;
}

Ends percentile_ends(const std::vector<Bin>& bins, double percentile) {
  double total = 0;
  for (const Bin& bin : bins) total += bin.count;
  const double dropped = total * (100 - percentile) / 100;
  return {std::min(value_past(bins, dropped), 0.0), std::max(value_past(std::views::reverse(bins), dropped), 0.0)};
}

double step_of(const Ends& ends, const StaticSettings& form) {
  if (form.symmetric_activations) return std::max(-ends.low, ends.high) / (kMiddleCode - 1);
  return (ends.high - ends.low) / kTopCode;
}

// A value within half a step of zero is lost whole. Other rounding errors are spread evenly over a step.
double squared_error(const std::vector<Bin>& bins, const Ends& ends, const StaticSettings& form) {
  const double step = step_of(ends, form);
  double sum = 0;
  for (const Bin& bin : bins) {
    const double miss =
        std::abs(bin.value) < step / 2 ? bin.value : bin.value - std::clamp(bin.value, ends.low, ends.high);
    sum += bin.count * (miss != 0 || bin.value == 0 ? miss * miss : step * step / 12);
  }
  return sum;
}

Ends least_error_ends(const std::vector<Bin>& bins, const Ends& whole, const StaticSettings& form) {
  Ends best = whole;
  double least = squared_error(bins, best, form);
  for (double Ends::* end : {&Ends::high, &Ends::low, &Ends::high}) {
    Ends tried = best;
    for (int share = kTriedEnds; share > 0 && whole.*end != 0; --share) {
      tried.*end = whole.*end * share / kTriedEnds;
      if (const double error = squared_error(bins, tried, form); error < least) {
        least = error;
        best = tried;
      }
    }
  }
  return best;
}

}  // namespace

std::int64_t oldest_static_opset(const StaticSettings& form) {
  return form.signed_activations ? kOpsetWithQuantizeLinear : kOldestOpsetOfRuntimes;
}

bool allows_channel_scales(const Node& node, const ModelGraph& model, const StaticSettings& form) {
  return model.opset() >= kOpsetWithChannelScales || (node.is("Conv") && !form.signed_activations);
}

bool may_be_static(const IntegerNode& member, const ModelGraph& model, const Statistics& statistics,
                   const Settings& settings) {
  const auto is_bounded = [&](ValueId value) {
    const ValueRange* range = statistics.range_of(model.values.name(value));
    return range != nullptr && std::max(-range->low, range->high) < kWidestRange;
  };
  const Node& node = *member.node;
  return settings.static_settings && model.opset() >= oldest_static_opset(*settings.static_settings) &&
         !settings.blocks(node.op_type) && settings.nodes.allows(node.op_type, node.name) &&
         std::ranges::all_of(member.inputs(), is_bounded) && std::ranges::all_of(member.outputs(), is_bounded);
}

ActivationGrid choose_grid(const ValueRange& range, const Tensor* histogram, const StaticSettings& form) {
  Ends ends{std::min(range.low, 0.0F), std::max(range.high, 0.0F)};
  if (histogram != nullptr && form.ranges != Ranges::kMinMax) {
    const std::vector<Bin> bins = read_bins(*histogram, ends);
    const Ends chosen =
        form.ranges == Ranges::kMse ? least_error_ends(bins, ends, form) : percentile_ends(bins, form.percentile);
    if (chosen.high > chosen.low) ends = chosen;
  }
  if (step_of(ends, form) < kLeastScale) return {1, form.symmetric_activations ? kMiddleCode : 0};
  auto scale = static_cast<float>(step_of(ends, form));
  if (form.symmetric_activations) return {scale, kMiddleCode};
  // A runtime drops a Clip only if the grid ends within it.
  if (scale * kTopCode > static_cast<float>(ends.high - ends.low)) scale = std::nextafter(scale, 0.0F);
  return {scale, std::min(static_cast<int>(std::lround(-ends.low / scale)), kTopCode)};
}

}  // namespace onnxq
