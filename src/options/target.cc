#include "options/target.h"

#include <algorithm>
#include <array>

namespace onnxq {
namespace {

// clang-format off
constexpr auto kTargets = std::to_array<TargetTraits>({
    //                                                                                   IR  opset wasm   only   blocks 2, 8   gather data   q8     fused  cache
    {Target::kDefault, "default", "Transformers.js 3.8 and 4, onnxruntime 1.20.1 and later", 10, 21, true,  false, true,  false, false, true,  false, true},
    {Target::kTjs2,    "tjs2",    "also Transformers.js 2 (onnxruntime 1.14); q8 only",       8, 18, true,  true,  false, false, false, false, true,  false},
    {Target::kWasm,    "wasm",    "as default, with 4-bit weights that unpack at load",      10, 21, true,  true,  false, false, false, true,  false, true},
    {Target::kTjs4,    "tjs4",    "Transformers.js 4, onnxruntime 1.26 and later",           13, 26, true,  false, true,  true,  false, true,  false, true},
    {Target::kOrt,     "ort",     "native onnxruntime 1.26 and later",                       13, 26, false, false, true,  true,  true,  true,  false, true},
    {Target::kWebGpu,  "webgpu",  "Transformers.js 4 on WebGPU, with a float16 cache",       13, 26, false, false, true,  true,  true,  true,  false, true,  true},
    {Target::kOnnx,    "onnx",    "any runtime of opset 21: standard operators only",        10, 21, false, false, false, false, false, true,  false, false},
});
// clang-format on

}  // namespace

std::span<const TargetTraits> all_targets() { return kTargets; }

const TargetTraits& traits(Target target) { return *std::ranges::find(kTargets, target, &TargetTraits::target); }

bool offers(Target target, Mode mode) { return mode == Mode::kQ8 || !traits(target).only_q8; }

}  // namespace onnxq
