// Where 4 bits are too few. A channel is refined by a second one that holds its rounding error, which makes it as good
// as 8 bits in every runtime that has MatMulNBits.
#pragma once

#include <cstdint>
#include <functional>
#include <unordered_map>

#include "options/target.h"
#include "quantize/plan.h"

namespace onnxq {

// An output head of fewer channels is taken for a classifier's.
inline constexpr std::int64_t kLeastVocabulary = 8192;

// For some of the weights that `has_blocks`, how many of their first channels to refine. Together they add a few
// hundredths to the work of the model's products.
std::unordered_map<const Weight*, std::int64_t> choose_refined(const AnalysedModel& analysed,
                                                               const TargetTraits& target,
                                                               const std::function<bool(const Weight&)>& has_blocks);

// Whether the results of the weight's product are the model's, or it is a table too.
bool is_head(const Weight& weight, const Usage& usage);

}  // namespace onnxq
