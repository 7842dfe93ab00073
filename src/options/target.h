#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "onnxq/onnxq.h"

namespace onnxq {

// What all the runtimes of a target load, and what they run fast. docs/modes.md gives the measurements.
struct TargetTraits {
  Target target;
  std::string_view name;
  std::string_view summary;
  std::int64_t highest_ir_version;
  std::int64_t highest_opset;
  bool runs_in_wasm;     // Whether speed in WebAssembly matters.
  bool only_wasm;        // Whether nothing else does.
  bool block_operators;  // MatMulNBits of 4 bits, and MatMulBnb4. Without them, blocks are unpacked at load.
  bool more_widths;      // MatMulNBits of 2 and 8 bits.
  bool block_gather;     // GatherBlockQuantized on packed bytes with zero points.
  bool loads_external_data;
  bool only_q8;              // It looks for no other file.
  bool fused_operators;      // Those of com.microsoft for norms, activations, rotary embeddings and attention.
  bool fuses_cache = false;  // GroupQueryAttention for the decoders that onnxq builds, and a float16 cache.

  // Whether it has no operator but those of the standard.
  bool is_standard() const { return target == Target::kOnnx; }
  // Whether the WebGPU back end of that version of Transformers.js is among its runtimes.
  bool has_tjs3_webgpu() const { return target == Target::kDefault || target == Target::kWasm; }
  bool has_tjs4_webgpu() const { return has_tjs3_webgpu() || target == Target::kTjs4 || target == Target::kWebGpu; }
};

std::span<const TargetTraits> all_targets();
const TargetTraits& traits(Target target);
bool offers(Target target, Mode mode);

}  // namespace onnxq
