#include "base/elementary.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace onnxq::elementary {
namespace {

// ln 2 in two parts. The first has 32 bits, so that its product with any exponent of a double is exact.
constexpr double kLn2High = 0x1.62e42feep-1;
constexpr double kLn2Low = std::numbers::ln2 - kLn2High + 0x1.abc9e3b39803fp-56;

// log(x) = twos * ln 2 + rest
struct Logarithm {
  double twos;
  double rest;
};

Logarithm logarithm_of(double x) {
  if (x == 0) return {0, -std::numeric_limits<double>::infinity()};
  if (x < 0) return {0, std::numeric_limits<double>::quiet_NaN()};
  if (!std::isfinite(x)) return {0, x};
  int twos = 0;
  double near_one = std::frexp(x, &twos);
  if (near_one < std::numbers::sqrt2 / 2) {
    near_one *= 2;
    --twos;
  }
  // log((1 + s) / (1 - s)) = 2 (s + s^3 / 3 + s^5 / 5 + ...), and |s| < 0.18.
  const double s = (near_one - 1) / (near_one + 1);
  double series = 0;
  for (int odd = 23; odd > 0; odd -= 2) series = series * (s * s) + 1.0 / odd;
  return {static_cast<double>(twos), 2 * s * series};
}

}  // namespace

double log(double x) {
  const auto [twos, rest] = logarithm_of(x);
  return twos * kLn2High + (twos * kLn2Low + rest);
}

double log2(double x) {
  const auto [twos, rest] = logarithm_of(x);
  return twos + rest * std::numbers::log2e;
}

double exp(double x) {
  if (std::isnan(x)) return x;
  x = std::clamp(x, -800.0, 800.0);  // Either end is past the range of a double.
  const double twos = std::round(x * std::numbers::log2e);
  const double rest = x - twos * kLn2High - twos * kLn2Low;
  // Taylor's series, for |rest| < 0.35.
  double series = 1;
  for (int term = 15; term > 0; --term) series = 1 + series * rest / term;
  return std::ldexp(series, static_cast<int>(twos));
}

double pow(double base, double exponent) { return base == 1 || exponent == 0 ? 1 : exp(exponent * log(base)); }

}  // namespace onnxq::elementary
