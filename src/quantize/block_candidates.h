// Which weights have a shape and readers that blocks suit, and whether the target has an operator for them.
#pragma once

#include "options/target.h"
#include "quantize/plan.h"

namespace onnxq {

// A matrix, or a stack of them, that is only multiplied by or looked up, and whose blocks are not mostly padding.
bool is_matrix_for_blocks(const Weight& weight, const Usage& usage, int block_size);

// A large filter over two or more axes, which is not one of the first layers.
bool is_filter_for_blocks(const Weight& weight, int block_size);

// Whether each channel is an odd number of whole blocks.
bool has_odd_blocks(const Weight& weight, int block_size);

// Whether the weight can stay packed while the model runs. Otherwise it is unpacked at load.
bool has_block_operator(const AnalysedModel& analysed, const TargetTraits& target, const Weight& weight,
                        const Scheme& scheme);

bool runs_packed_experts(const TargetTraits& target);

}  // namespace onnxq
