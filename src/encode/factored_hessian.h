#pragma once

#include <cstdint>
#include <vector>

#include "base/workers.h"
#include "encode/encoders.h"
#include "kernels/feedback.h"

namespace onnxq {

// A Hessian in the form that error feedback needs. It takes four bytes for each element of the whole square.
//
// The steps that matter most take the first turns, since most is left to make up for them. The order keeps each block
// together, so the stored layout does not change. No result depends on the threads or the instruction set.
class FactoredHessian {
 public:
  // Throws an input Error if the spec's Hessian cannot be a mean of x x'.
  FactoredHessian(const BlockSpec& spec, Workers& workers);

  kernels::Feedback feedback() const { return {order_, pivots_, {matrix_.data(), stride_}}; }

 private:
  float* row(std::size_t turn) { return matrix_.data() + turn * stride_; }

  void load(const BlockSpec& spec);
  void eliminate(std::size_t first, std::size_t end, float least_share, Workers& workers);

  std::vector<std::uint32_t> order_;
  std::vector<float> pivots_;  // The diagonal, until each turn is eliminated.
  std::size_t stride_;
  std::vector<float> matrix_;
};

}  // namespace onnxq
