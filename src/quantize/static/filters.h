// The filters of a static convolution, and how they are rounded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "analyse/integer_region.h"

namespace onnxq {

// Reads a Conv's weight one filter at a time. A filter is [taps, inputs], the order in which kernels sum it.
class Filters {
 public:
  // The channels of the Conv's input arrive multiplied by `input_factors`, unless that is empty. The filters undo them.
  Filters(const IntegerNode& conv, std::vector<float> input_factors);

  const Tensor& weight() const { return *weight_; }
  std::size_t count() const { return static_cast<std::size_t>(weight_->dims[0]); }
  std::size_t inputs() const { return static_cast<std::size_t>(weight_->dims[1]); }
  std::size_t size() const { return inputs() * taps_; }
  // The first of the input's channels that a filter reads. Only if input_channels() of the Conv is not 0.
  std::size_t first_input(std::size_t filter) const { return filter / (count() / groups_) * inputs(); }

  void read(std::size_t filter, std::span<float> values) const;

  struct Limits {
    float code = 127;    // The largest magnitude.
    bool pairs = false;  // Whether two codes that an x86 kernel without VNNI adds in 16 bits must sum to 128 at most.
  };
  // Turns a filter's values into whole multiples of `scale`, and leaves the multiples.
  void round(std::span<float> values, float scale, const Limits& limits) const;

 private:
  TensorPtr weight_;
  std::size_t groups_;
  std::size_t taps_;
  std::vector<float> input_factors_;
  // The last two axes of the taps, and the correlation of neighbours along each. With sizes of 1 nothing is fed back.
  std::size_t width_ = 1;
  std::size_t height_ = 1;
  float across_;
  float down_;
};

// How many channels a Conv's input has; 0 if its groups do not divide its filters.
std::int64_t input_channels(const IntegerNode& conv);

// The codes of all filters, as int8 or as uint8 around 128. They are worked out as they are read.
TensorPtr filter_codes(Filters filters, std::vector<float> scales, const Filters::Limits& limits, ElementType type);

}  // namespace onnxq
