#include "kernels/reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <random>

#include "kernels/simd.h"

namespace onnxq::reference {
namespace {

struct Grid {
  float scale;
  float zero;
};

float top_of(const kernels::BlockCodecat& format) { return format.bits == 4 ? 15 : 3; }
float middle_of(const kernels::BlockCodecat& format) { return format.bits == 4 ? 8 : 2; }
float inverse_of(float value) { return value == 0 ? 0 : 1 / value; }
float clip_away(float code, float top) { return std::isnan(code) ? 0 : std::clamp(std::round(code), 0.0F, top); }

Grid stored(Grid grid, const kernels::BlockCodecat& format) {
  if (format.half_scales) return {from_half(to_half(std::clamp(grid.scale, -65504.0F, 65504.0F))), grid.zero};
  const float reach = std::max(grid.zero, top_of(format) - grid.zero);
  if (std::isinf(grid.scale * reach)) grid.scale = std::copysign(0x1.ffffp127F / reach, grid.scale);
  return grid;
}

Grid rounded_grid(const Floats& block, const kernels::BlockCodecat& format) {
  float low = *std::ranges::min_element(block);
  float high = *std::ranges::max_element(block);
  if (format.symmetric) {
    return stored({(std::abs(high) > std::abs(low) ? high : low) / -middle_of(format), middle_of(format)}, format);
  }
  low = std::min(low, 0.0F);
  high = std::max(high, 0.0F);
  const float top = top_of(format);
  const float scale = std::isinf(high - low) ? high / top - low / top : (high - low) / top;
  return stored({scale, scale == 0 ? 0 : clip_away(-low / scale, top)}, format);
}

Floats schedule_of(const kernels::BlockCodecat& format) {
  if (format.bits == 4)
    return format.symmetric ? Floats{7.1F, 7.8F, 8.3F, 8.7F} : Floats{13.5F, 14.375F, 15.25F, 15.875F};
  return format.symmetric ? Floats{2.2F, 2.6F, 3.2F, -2.3F} : Floats{3.4F, 4.0F, 4.5F, 5.2F};
}

Grid searched_grid(const Floats& block, const Floats& weights, const kernels::BlockCodecat& format) {
  const Grid plain = rounded_grid(block, format);
  const float top = top_of(format);
  const auto nearest = [&](float steps, float zero) { return std::clamp(std::nearbyint(steps), -zero, top - zero); };
  float low = std::min(std::ranges::min(block), 0.0F);
  float high = std::max(std::ranges::max(block), 0.0F);
  const float unit = std::ldexp(1.0F, -std::ilogb(std::clamp(std::max(-low, high), 0x1p-126F, 0x1p126F)));
  low *= unit;
  high *= unit;

  Grid best{0, plain.zero};
  float best_gain = 0;
  for (const float steps : schedule_of(format)) {
    const float extreme = high > -low ? high : low;
    const float inverse = inverse_of(format.symmetric ? -extreme : high - low) * steps;
    const float zero = format.symmetric ? middle_of(format) : clip_away((top - (low + high) * inverse) / 2, top);
    float products = 0;
    float squares = 0;
    for (std::size_t i = 0; i < block.size(); ++i) {
      const float code = nearest(block[i] * unit * inverse, zero);
      products += code * weights[i] * (block[i] * unit);
      squares += code * weights[i] * code;
    }
    if (squares == 0 || products / squares * products <= best_gain) continue;
    best_gain = products / squares * products;
    best = {products / squares, zero};
  }
  best = stored({best.scale / unit, best.zero}, format);
  if (std::isinf(std::abs(inverse_of(plain.scale)) + std::abs(inverse_of(best.scale)))) return plain;

  const auto error = [&](float value, const Grid& grid) {
    return value * unit - nearest(value * inverse_of(grid.scale), grid.zero) * (grid.scale * unit);
  };
  float saving = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    const float before = error(block[i], plain);
    const float after = error(block[i], best);
    saving += (before - after) * (before + after) * weights[i];
  }
  return saving > 0 ? best : plain;
}

int bnb4_code(float x, bool normal_float) {
  static constexpr std::array kNf4{-0.84809643F, -0.6106329F,   -0.45999527F, -0.33967942F, -0.2346074F,
                                   -0.13791174F, -0.045525018F, 0.03979015F,  0.120255254F, 0.20352125F,
                                   0.29201376F,  0.38931254F,   0.5016634F,   0.6427869F,   0.8614784F};
  static constexpr std::array kFp4{0.00260417F, 0.0859375F, 0.20833333F, 0.29166667F,
                                   0.4166667F,  0.583333F,  0.8333333F};
  static constexpr std::array kFp4Codes{0, 1, 6, 7, 4, 5, 2, 3};
  std::size_t count = 0;
  if (normal_float) {
    for (const float border : kNf4) count += x > border ? 1U : 0U;
    return static_cast<int>(count);
  }
  for (const float border : kFp4) count += std::abs(x) > border ? 1U : 0U;
  return kFp4Codes[count] + (x < 0 ? 8 : 0);
}

template <typename Draw>
Floats drawn(std::size_t size, unsigned seed, Draw draw) {
  std::mt19937 random(seed);
  Floats values(size);
  for (float& value : values) value = draw(random);
  return values;
}

}  // namespace

void for_each_simd_target(const std::function<void()>& check) {
  for (const std::string& target : simd_targets()) {
    SCOPED_TRACE(target);
    force_simd_target(target);
    check();
  }
  force_simd_target("");
}

Floats gaussian(std::size_t size, unsigned seed) { return drawn(size, seed, std::normal_distribution<float>()); }
Floats heavy_tailed(std::size_t size, unsigned seed) {
  return drawn(size, seed, std::student_t_distribution<float>(4));
}

Floats factors(std::size_t size, unsigned seed) {
  return drawn(size, seed, std::uniform_real_distribution<float>(0.25F, 4));
}

std::vector<Sample> samples(std::size_t size) {
  const Floats normal = gaussian(size);
  const auto mapped = [&](float (*map)(float)) {
    Floats values = normal;
    for (float& value : values) value = map(value);
    return values;
  };
  return {
      {"gaussian", normal},
      {"zeros", mapped([](float x) { return x * 0; })},
      {"constant", Floats(size, 0.3F)},
      {"positive", mapped([](float x) { return std::abs(x) + 1; })},
      {"negative", mapped([](float x) { return -std::abs(x); })},
      {"small", mapped([](float x) { return x * 1e-5F; })},
      {"subnormal", mapped([](float x) { return std::abs(x) < 0.3F ? 0 : x * 1e-39F; })},
      {"huge", mapped([](float x) { return std::clamp(x / 2, -1.0F, 1.0F) * FLT_MAX; })},
      {"ties", mapped([](float x) { return std::clamp(std::round(x * 16) / 2, -8.0F, 7.0F); })},
  };
}

float from_half(std::uint16_t half) {
  const int exponent = (half >> 10) & 31;
  const auto fraction = static_cast<float>(half & 1023);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (half & 0x8000) != 0 ? -size : size;
}

std::uint16_t to_half(float value, float least, float greatest) {
  int half = std::isinf(value) ? 0x7C00 : 0;
  if (value != 0 && !std::isinf(value)) {
    const float size = std::clamp(std::abs(value), least, greatest);
    const int exponent = std::max(std::ilogb(size), -14);
    half = (exponent + 14) * 1024 + static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  }
  return static_cast<std::uint16_t>(half | (std::signbit(value) ? 0x8000 : 0));
}

std::vector<std::uint16_t> to_halves(const Floats& values, float least, float greatest) {
  std::vector<std::uint16_t> halves;
  halves.reserve(values.size());
  for (const float value : values) halves.push_back(to_half(value, least, greatest));
  return halves;
}

float value_at(const kernels::Channels& channels, std::size_t channel, std::size_t step) {
  const float value =
      channels.values[channels.are_rows ? channel * channels.depth + step : step * channels.count + channel];
  return channels.factors.empty() ? value : value * channels.factors[step];
}

Blocks blocks(const kernels::Channels& channels, const kernels::BlockCodecat& format, const Floats& importance) {
  const auto bits = static_cast<std::size_t>(format.bits);
  Blocks result;
  for (std::size_t channel = 0; channel < channels.count; ++channel) {
    for (std::size_t first = 0; first < channels.depth; first += format.block_size) {
      Floats block;
      Floats weights;
      for (std::size_t step = first; step < std::min(first + format.block_size, channels.depth); ++step) {
        block.push_back(value_at(channels, channel, step));
        weights.push_back(importance.empty() ? 1 : importance[step]);
      }
      const Grid grid = format.search ? searched_grid(block, weights, format) : rounded_grid(block, format);
      result.scales.push_back(grid.scale);
      result.zeros.push_back(static_cast<std::uint8_t>(grid.zero));
      Octets packed(format.block_size * bits / 8);
      for (std::size_t i = 0; i < block.size() || i * bits % 8 != 0; ++i) {
        const float code =
            i < block.size() ? clip_away(block[i] * inverse_of(grid.scale) + grid.zero, top_of(format)) : grid.zero;
        packed[i * bits / 8] |= static_cast<std::uint8_t>(static_cast<unsigned>(code) << (i * bits % 8));
      }
      result.codes.insert(result.codes.end(), packed.begin(), packed.end());
    }
  }
  return result;
}

std::vector<double> block_errors(const kernels::Channels& channels, const kernels::BlockCodecat& format,
                                 const Blocks& blocks, const Floats& importance) {
  std::vector<double> errors(blocks.scales.size());
  const std::size_t padded_depth = errors.size() / channels.count * format.block_size;
  for (std::size_t channel = 0; channel < channels.count; ++channel) {
    for (std::size_t step = 0; step < channels.depth; ++step) {
      const std::size_t bit = (channel * padded_depth + step) * static_cast<std::size_t>(format.bits);
      const std::size_t block = (channel * padded_depth + step) / format.block_size;
      const int code = (blocks.codes[bit / 8] >> (bit % 8)) & ((1 << format.bits) - 1);
      const float restored = static_cast<float>(code - blocks.zeros[block]) * blocks.scales[block];
      const double error = static_cast<double>(restored) - value_at(channels, channel, step);
      errors[block] += error * error * (importance.empty() ? 1 : importance[step]);
    }
  }
  return errors;
}

Bnb4 bnb4(const kernels::Channels& channels, std::size_t block_size, bool normal_float) {
  const std::size_t size = channels.values.size();
  const auto flat = [&](std::size_t i) { return value_at(channels, i / channels.depth, i % channels.depth); };
  Bnb4 result{Octets((size + 1) / 2), Floats((size + block_size - 1) / block_size)};
  for (std::size_t i = 0; i < size; ++i) {
    result.absmax[i / block_size] = std::max(result.absmax[i / block_size], std::abs(flat(i)));
  }
  for (std::size_t i = 0; i < 2 * result.codes.size(); ++i) {
    const int code = bnb4_code(i < size ? flat(i) * inverse_of(result.absmax[i / block_size]) : 0, normal_float);
    result.codes[i / 2] |= static_cast<std::uint8_t>(i % 2 == 0 ? code << 4 : code);
  }
  return result;
}

}  // namespace onnxq::reference
