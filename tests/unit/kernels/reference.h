// The number formats in plain scalar code, written from their definitions, and the weights to try them on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kernels/blocks.h"
#include "kernels/channels.h"

namespace onnxq::reference {

using Floats = std::vector<float>;
using Octets = std::vector<std::uint8_t>;

// Runs `check` with each available instruction set forced in turn.
void for_each_simd_target(const std::function<void()>& check);

struct Sample {
  std::string name;
  Floats values;
};

Floats gaussian(std::size_t size, unsigned seed = 1);
Floats heavy_tailed(std::size_t size, unsigned seed = 1);
// Finite weights of every awkward kind: zeros of both signs, one-signed, subnormal, huge, on ties.
std::vector<Sample> samples(std::size_t size);
// Between 1/4 and 4.
Floats factors(std::size_t size, unsigned seed = 2);

template <typename T>
Octets bytes_of(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  return {first, first + values.size() * sizeof(T)};
}

template <typename T>
std::vector<T> transposed(const std::vector<T>& values, std::size_t rows) {
  std::vector<T> result(values.size());
  const std::size_t columns = values.size() / rows;
  for (std::size_t i = 0; i < values.size(); ++i) result[i % columns * rows + i / columns] = values[i];
  return result;
}

float from_half(std::uint16_t half);
// For values that are not NaN.
std::uint16_t to_half(float value, float least = 0, float greatest = 65504);
std::vector<std::uint16_t> to_halves(const Floats& values, float least = 0, float greatest = 65504);

// Times its factor.
float value_at(const kernels::Channels& channels, std::size_t channel, std::size_t step);

// Laid out as kernels::BlockOutput.
struct Blocks {
  Octets codes;
  Floats scales;
  Octets zeros;
};

Blocks blocks(const kernels::Channels& channels, const kernels::BlockCodecat& format, const Floats& importance = {});
// The weighted squared error of each block.
std::vector<double> block_errors(const kernels::Channels& channels, const kernels::BlockCodecat& format,
                                 const Blocks& blocks, const Floats& importance = {});

struct Bnb4 {
  Octets codes;
  Floats absmax;
};

// Of any depth: blocks cross channels.
Bnb4 bnb4(const kernels::Channels& channels, std::size_t block_size, bool normal_float);

}  // namespace onnxq::reference
