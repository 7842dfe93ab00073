// The instruction set that the kernels use. Every one gives the same bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace onnxq {

// Those that this build has and this CPU runs, the fastest first: "AVX3", "AVX2", "NEON" and so on.
std::vector<std::string> simd_targets();

// The one in use: the one that was forced, else the one that ONNXQ_SIMD names, else the fastest. An unknown name in
// ONNXQ_SIMD is a usage error, here and in every kernel.
std::string simd_target();

// For the whole process. Letter case is ignored, an empty name undoes the forcing, and an unknown one is a usage error.
void force_simd_target(std::string_view name);

}  // namespace onnxq
