// Comes before any header of Highway, so that every file is compiled for the same targets.
#pragma once

// Vectors of unknown size cannot be members of a struct. The other two would add build time and no speed.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | HWY_AVX3_DL)

#include <hwy/targets.h>

#include <cstddef>

namespace onnxq::kernels {

// The place of simd_target() in a table of HWY_EXPORT. Highway's own choice is left to the program that hosts us.
std::size_t dispatch_index();

}  // namespace onnxq::kernels

#define ONNXQ_DISPATCH(function) (*HWY_DISPATCH_TABLE(function)[::onnxq::kernels::dispatch_index()])
