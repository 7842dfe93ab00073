// What quantized products can share with their neighbours, once each weight has its scheme.
#pragma once

#include <cstddef>
#include <vector>

#include "quantize/balance.h"
#include "quantize/folding.h"
#include "quantize/plan.h"

namespace onnxq {

// Weights are given by their index in the analysed model.

// The products of one weight can divide their results by the factors of the next, as in a feed-forward layer.
struct Handover {
  std::size_t first = 0;
  std::size_t second = 0;
  std::vector<ProductFold> folds;  // One for each reader of either.
};

std::vector<Handover> find_handovers(const AnalysedModel& analysed, const Plan& plan);

// Matrices in like blocks that one value is multiplied by, as those of query, key and value are. One product and a
// Split are fewer steps than three products. In each group, the readers of one index belong together.
std::vector<std::vector<std::size_t>> find_joinable(const AnalysedModel& analysed, const Plan& plan,
                                                    Balancer& balancer);

}  // namespace onnxq
