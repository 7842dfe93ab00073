#include "analyse/rehearsal/samples.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "analyse/depth_profile.h"
#include "base/arithmetic.h"
#include "encode/stored_values.h"

namespace onnxq {
namespace {

constexpr std::int64_t kWidest = std::int64_t{1} << 16;
constexpr std::int64_t kCommonTokens = 4096;
// A read stays in a core's own cache.
constexpr std::int64_t kElementsPerRead = std::int64_t{1} << 16;
// The parts of a product are fixed by its size, so that its sums have one order.
constexpr std::int64_t kElementsPerPart = std::int64_t{1} << 18;
constexpr std::int64_t kMostParts = 16;

// The middle of one of kSamples equal stretches.
std::int64_t spread(std::size_t sample, std::int64_t count) {
  return static_cast<std::int64_t>((2 * sample + 1) * static_cast<std::uint64_t>(count) / (2 * kSamples));
}

void set_row(Samples& samples, std::size_t sample, std::span<const float> row) {
  for (std::size_t step = 0; step < row.size(); ++step) samples[step * kSamples + sample] = row[step];
}

}  // namespace

bool rows_differ(const Samples& samples) {
  for (std::size_t index = 0; index < samples.size(); ++index) {
    if (samples[index] != samples[index / kSamples * kSamples]) return true;
  }
  return false;
}

Samples sample_rows(const Tensor& tensor) {
  const std::int64_t width = tensor.dims.empty() ? 1 : tensor.dims.back();
  if (!tensor.bytes || !is_float_or_half(tensor.type) || tensor.elements() == 0 || width > kWidest) return {};
  std::vector<float> row(static_cast<std::size_t>(width));
  Samples samples(row.size() * kSamples);
  const std::int64_t rows = tensor.elements() / width;
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    if (sample == 0 || rows > 1) read_floats(tensor, spread(sample, rows) * width, row);
    set_row(samples, sample, row);
  }
  return samples;
}

Samples sample_channels(const Weight& table) {
  if (table.depth() > kWidest) return {};
  std::vector<float> row(static_cast<std::size_t>(table.depth()));
  Samples samples(row.size() * kSamples);
  for (std::size_t sample = 0; sample < kSamples; ++sample) {
    const std::int64_t channel = spread(sample, std::min(table.channel_count(), kCommonTokens));
    if (table.channels.axis == Axis::kRows) {
      read_floats(*table.tensor, channel * table.depth(), row);
    } else {
      for (std::int64_t step = 0; step < table.depth(); ++step)
        read_floats(*table.tensor, step * table.columns() + channel, std::span(row).subspan(step, 1));
    }
    set_row(samples, sample, row);
  }
  return samples;
}

Samples noise(std::size_t width) {
  std::mt19937 bits;  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed): output must not vary.
  Samples samples(width * kSamples);
  // Each sample has an opposite, so that the mean is exact.
  for (std::size_t index = 0; index < samples.size(); index += 2) {
    samples[index] = bits() % 2 == 0 ? 1 : -1;
    samples[index + 1] = -samples[index];
  }
  return samples;
}

SampleProduct multiply(const Samples& inputs, const Weight& weight, Workers& workers) {
  const bool by_rows = weight.channels.axis == Axis::kRows;
  const std::int64_t rows = weight.channels.rows;
  const std::int64_t columns = weight.columns();
  const std::int64_t rows_per_read = round_up<std::int64_t>(ceil_div(kElementsPerRead, columns), 8);
  const std::int64_t rows_per_part =
      ceil_div(rows, std::min(kMostParts, 2 * ceil_div(weight.tensor->elements(), 2 * kElementsPerPart)));

  SampleProduct whole{Samples(weight.channel_count() * kSamples), std::vector<float>(weight.depth())};
  // One of the two is divided among the parts. To the other, each adds a share.
  std::vector<float>& summed = by_rows ? whole.magnitudes : whole.results;
  std::vector<std::vector<float>> shares(static_cast<std::size_t>(ceil_div(rows, rows_per_part)));
  workers.for_each(shares.size(), [&](std::size_t part, unsigned) {
    std::vector<float>& share = shares[part];
    share.resize(summed.size());
    std::vector<float> buffer(static_cast<std::size_t>(std::min(rows_per_read, rows_per_part) * columns));
    const std::int64_t start = static_cast<std::int64_t>(part) * rows_per_part;
    const std::int64_t end = std::min(rows, start + rows_per_part);
    for (std::int64_t first = start; first < end; first += rows_per_read) {
      const auto count = static_cast<std::size_t>(std::min(rows_per_read, end - first));
      const auto length = static_cast<std::size_t>(columns);
      const std::span<float> values = std::span(buffer).first(count * length);
      read_floats(*weight.tensor, first * columns, values);
      if (by_rows) {
        const kernels::Channels channels{values, count, length, true};
        kernels::add_sample_product(channels, inputs, std::span(whole.results).subspan(first * kSamples));
        add_magnitudes(channels, share);
      } else {
        const kernels::Channels channels{values, length, count, false};
        kernels::add_sample_product(channels, std::span(inputs).subspan(first * kSamples), share);
        add_magnitudes(channels, std::span(whole.magnitudes).subspan(first));
      }
    }
  });
  for (const std::vector<float>& share : shares) std::ranges::transform(summed, share, summed.begin(), std::plus<>());
  for (float& magnitude : whole.magnitudes) magnitude /= static_cast<float>(weight.channel_count());
  return whole;
}

}  // namespace onnxq
