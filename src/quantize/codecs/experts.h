// MoE(x, router, W1, b1, W2, b2) -> QMoE(x, router, codes1, scales1, b1, codes2, scales2, b2)
#pragma once

#include "quantize/codecs/codec.h"

namespace onnxq {

inline constexpr std::size_t kFirstExperts = 2;
inline constexpr std::size_t kSecondExperts = 4;

// The inputs of QMoE for one weight.
struct PackedExperts {
  ValueId codes = kAbsent;
  ValueId scales = kAbsent;
  int bits = 0;
  int block_size = 0;
};

// Whether every reader is a MoE of the one kind that QMoE has on the CPU, and the weight fills its blocks.
bool suits_packed_experts(const Weight& weight, const Usage& usage, int block_size);

// For such a weight, in symmetric blocks of 4 or 8 bits.
PackedExperts pack_experts(const CodecRequest& request);

// Adds nothing and returns false if the two differ in their form.
bool rewrite_experts(Builder& builder, const Node& moe, const PackedExperts& first, const PackedExperts& second);

}  // namespace onnxq
