// Where each value comes from and goes to, as far as that decides how much harm its rounding does.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"
#include "graph/usage.h"

namespace onnxq {

// Everything here is followed through operators that move values or work element by element. A norm, a reduction, a
// bounded function or a learned product ends the way: there errors average out, and the model was trained to bear them.
struct Sensitivity {
  // Where it comes from.
  bool is_constant : 1 = false;  // Made of constants alone.
  bool is_raw : 1 = false;       // From an input of the model, in whatever units the caller has.
  bool is_square : 1 = false;
  bool is_squared_length : 1 = false;

  // Where it goes. The first two also mark the weight of a product whose result goes there.
  bool is_relative : 1 = false;  // To a logarithm or a divisor, where the smallest values count as much as the largest.
  bool cancels : 1 = false;      // Into a sum with a squared length, as in |x|^2 - 2 x.c + |c|^2.
  bool is_filtered : 1 = false;  // Through constant filters to a logarithm or a divisor.
  bool is_amplitude : 1 = false;  // Through a square or a magnitude, and then through such filters.
  bool is_steep : 1 = false;      // To an exponential, an angle, a comparison, a rounding or a position in an image.
  bool is_result : 1 = false;     // To an output of the model.
};

// For each value.
std::vector<Sensitivity> find_sensitivities(const ModelGraph& model, const Usage& usage);

// Whether the node sums products of its first two inputs.
bool sums_products(const Node& node);

}  // namespace onnxq
