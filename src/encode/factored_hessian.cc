#include "encode/factored_hessian.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

#include "base/arithmetic.h"
#include "base/error.h"

namespace onnxq {
namespace {

using kernels::kStrip;

// Rows whose distance is a power of two would compete for the same lines of the cache.
constexpr std::size_t kRowPadding = 16;

[[noreturn]] void fail_impossible() {
  fail_input("the calibration holds a Hessian that no inputs could have given", "run `onnxq calibrate` again");
}

std::vector<std::uint32_t> order_of(const std::vector<float>& importance, std::size_t block_size) {
  std::vector<double> totals(ceil_div(importance.size(), block_size));
  for (std::size_t step = 0; step < importance.size(); ++step) totals[step / block_size] += importance[step];
  std::vector<std::uint32_t> order(importance.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::uint32_t step) {
    return std::tuple(-totals[step / block_size], step / block_size, -importance[step], step);
  });
  return order;
}

}  // namespace

FactoredHessian::FactoredHessian(const BlockSpec& spec, Workers& workers)
    : order_(order_of(*spec.importance, static_cast<std::size_t>(spec.block_size))),
      pivots_(order_.size()),
      stride_(round_up(order_.size(), kStrip) + kRowPadding),
      matrix_(order_.size() * stride_) {
  load(spec);
  for (std::size_t end = order_.size(); end > 0;) {
    const std::size_t first = (end - 1) / kStrip * kStrip;
    // Shrinkage leaves each pivot at least its own share of the diagonal. Half of that allows for rounding.
    eliminate(first, end, spec.hessian.shrinkage / 2, workers);
    end = first;
  }
}

// In units of the floor, which keeps the numbers far from both ends of float32.
void FactoredHessian::load(const BlockSpec& spec) {
  const std::size_t depth = order_.size();
  std::vector<std::size_t> turns(depth);
  std::vector<float> units(depth);
  std::vector<std::size_t> turn_of_step(depth);
  for (std::size_t turn = 0; turn < depth; ++turn) turn_of_step[order_[turn]] = turn;
  for (std::size_t stored = 0; stored < depth; ++stored) {
    const std::size_t step = spec.hessian.steps ? (*spec.hessian.steps)[stored] : stored;
    turns[stored] = turn_of_step[step];
    units[stored] = 1 / (std::sqrt(spec.hessian.floor) * (spec.factors ? (*spec.factors)[step] : 1));
  }

  std::vector<float> stored(depth);
  for (std::size_t step = 0; step < depth; ++step) {
    const auto values = std::span(stored).first(step + 1);
    spec.hessian.triangle->read(step * (step + 1) / 2 * sizeof(float), std::as_writable_bytes(values));
    const std::size_t turn = turns[step];
    const float unit = units[step] * (1 - spec.hessian.shrinkage);
    for (std::size_t other = 0; other < step; ++other) {
      row(std::max(turn, turns[other]))[std::min(turn, turns[other])] = values[other] * unit * units[other];
    }
    pivots_[turn] = row(turn)[turn] = (values[step] + spec.hessian.floor) * units[step] * units[step];
    if (!std::isfinite(pivots_[turn]) || pivots_[turn] <= 0) fail_impossible();
  }
}

// Takes the turns [first, end), last to first, out of the rows before them. Their own rows become coefficients.
void FactoredHessian::eliminate(std::size_t first, std::size_t end, float least_share, Workers& workers) {
  const std::size_t size = end - first;
  // For the row `first + a`, what it takes of the coefficients of the row `first + b`, at a * kStrip + b.
  std::vector<float> shares(kStrip * kStrip);
  for (std::size_t turn = end; turn-- > first;) {
    float* own = row(turn);
    const float pivot = own[turn];
    if (!std::isfinite(pivot) || pivot < pivots_[turn] * least_share || pivot <= 0) fail_impossible();
    pivots_[turn] = pivot;
    for (std::size_t other = first; other < turn; ++other) {
      const float share = shares[(other - first) * kStrip + turn - first] = -own[other];
      own[other] /= pivot;
      for (std::size_t column = first; column <= other; ++column) row(other)[column] += share * own[column];
    }
  }

  const std::size_t strips = first / kStrip;
  workers.for_each(strips, [&](std::size_t strip, unsigned) {
    for (std::size_t turn = end; turn-- > first;) {
      float* own = row(turn) + strip * kStrip;
      if (const std::size_t later = end - turn - 1; later > 0) {
        kernels::add_product({own, 0}, {&shares[(turn - first) * (kStrip + 1) + 1], 0}, {own + stride_, stride_}, 1,
                             later);
      }
      for (float& value : std::span(own, kStrip)) value /= pivots_[turn];
    }
  });

  // The longest bands go first, so that the workers finish together.
  workers.for_each(strips, [&](std::size_t job, unsigned) {
    const std::size_t band = (strips - 1 - job) * kStrip;
    std::array<float, kStrip * kStrip> taken{};
    for (std::size_t turn = 0; turn < size; ++turn) {
      for (std::size_t other = 0; other < kStrip; ++other) {
        taken[other * kStrip + turn] = -row(first + turn)[band + other] * pivots_[first + turn];
      }
    }
    for (std::size_t column = 0; column <= band; column += kStrip) {
      kernels::add_product({row(band) + column, stride_}, {taken.data(), kStrip}, {row(first) + column, stride_},
                           kStrip, size);
    }
  });
}

}  // namespace onnxq
