#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace onnxq {

// How one weight is stored and computed with. Its text is a storage and then options: "q4,block=64,rtn".
struct Scheme {
  enum class Storage : std::uint8_t { kFloat, kHalf, kInt8, kUint8, kQ4, kQ2, kNf4, kFp4, kQ8 };

  static constexpr std::int64_t kAllChannels = INT64_MAX;

  Storage storage = Storage::kFloat;
  bool weight_only = false;  // Readers get floats, unpacked at load, and not a quantized operator.
  bool balanced = false;     // The weight of a product is balanced: see quantize/balance.h.

  // For 8 bits.
  bool per_tensor = false;
  bool reduce_range = false;
  bool row_scales = false;  // Each row of the activations gets a scale of its own.
  bool is_static = false;   // The activations have fixed ranges.

  // For blocks.
  int block_size = 32;
  bool symmetric = false;
  bool rtn = false;
  bool gptq = false;         // Later steps of a channel make up for the rounding of earlier ones.
  std::int64_t refined = 0;  // This many first channels of a product are stored again, with their rounding errors.

  // With a scale for each channel, not in blocks.
  bool is_eight_bit() const { return storage == Storage::kInt8 || storage == Storage::kUint8; }
  bool is_blocks() const { return storage == Storage::kQ4 || storage == Storage::kQ2 || storage == Storage::kQ8; }
  // Of a code in blocks.
  int bits() const {
    if (storage == Storage::kQ8) return 8;
    return storage == Storage::kQ2 ? 2 : 4;
  }
  bool is_bnb4() const { return storage == Storage::kNf4 || storage == Storage::kFp4; }
};

// Throws a usage Error that lists what would work.
Scheme parse_scheme(std::string_view text);
std::string scheme_text(const Scheme& scheme);

}  // namespace onnxq
