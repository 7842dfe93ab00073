#include "quantize/block_candidates.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "lower/newer_opset.h"
#include "quantize/codecs/experts.h"

namespace onnxq {
namespace {

using enum Scheme::Storage;

// Smaller filters are those of the early layers, whose errors reach every later one.
constexpr std::int64_t kLeastFourBitFilter = std::int64_t{1} << 18;
// A filter with fewer input channels reads the pixels, or cuts them into patches.
constexpr std::int64_t kLeastFourBitInputs = 64;

// Whether a product takes each matrix that is looked up, as in a mixture of experts.
bool is_stack_of_matrices(const Weight& weight, const Usage& usage) {
  return weight.tensor->rank() == 3 && std::ranges::all_of(weight.readers, [&](const Reader& reader) {
           return reader.role == Role::kLookup &&
                  std::ranges::any_of(usage.readers(reader.node->output()), [](const Use& use) {
                    return use.node->is("MatMul") || use.node->is("Einsum") || use.node->is("Transpose");
                  });
         });
}

}  // namespace

bool is_matrix_for_blocks(const Weight& weight, const Usage& usage, int block_size) {
  const bool has_block_readers = std::ranges::all_of(weight.readers, [&](const Reader& reader) {
    return (reader.role == Role::kProduct || reader.role == Role::kLookup) && reader.channels == weight.channels;
  });
  const bool is_mostly_padding = round_up<std::int64_t>(weight.depth(), block_size) * 2 > weight.depth() * 3;
  return has_block_readers && (weight.tensor->rank() == 2 || is_stack_of_matrices(weight, usage)) && !is_mostly_padding;
}

bool is_filter_for_blocks(const Weight& weight, int block_size) {
  const bool is_filter = std::ranges::all_of(weight.readers, [&](const Reader& reader) {
    return reader.role == Role::kConv && reader.channels == weight.channels;
  });
  return is_filter && !weight.readers.empty() && weight.tensor->rank() >= 4 &&
         weight.tensor->dims[1] >= kLeastFourBitInputs && weight.depth() % block_size == 0 &&
         weight.tensor->elements() >= kLeastFourBitFilter;
}

bool has_odd_blocks(const Weight& weight, int block_size) {
  return weight.depth() % block_size == 0 && weight.depth() / block_size % 2 == 1;
}

// On WebGPU, QMoE drops some of its rows in some runs.
bool runs_packed_experts(const TargetTraits& target) { return target.block_operators && !target.has_tjs4_webgpu(); }

bool has_block_operator(const AnalysedModel& analysed, const TargetTraits& target, const Weight& weight,
                        const Scheme& scheme) {
  const bool has_four_or_eight_bits = scheme.storage == kQ4 || scheme.storage == kQ8;
  if (weight.reader(Role::kExperts) != nullptr) {
    return runs_packed_experts(target) && has_four_or_eight_bits && scheme.symmetric && !scheme.balanced &&
           suits_packed_experts(weight, analysed.usage, scheme.block_size);
  }
  if (target.is_standard()) {
    return has_four_or_eight_bits && analysed.model.opset() >= kOpsetWithBlocks &&
           weight.reader(Role::kProduct) != nullptr && weight.depth() % scheme.block_size == 0 &&
           (scheme.symmetric || !has_odd_blocks(weight, scheme.block_size));
  }
  return target.block_operators && (target.more_widths || (scheme.storage != kQ2 && scheme.storage != kQ8));
}

}  // namespace onnxq
