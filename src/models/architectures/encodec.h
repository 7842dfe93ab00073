#pragma once

#include <cstdint>
#include <vector>
#include "checkpoint/config.h"
#include "models/module.h"
#include "models/part.h"

namespace onnxq::models {

// The codec between sound and the codes that MusicGen predicts.
class Encodec {
 public:
  Encodec(const Config& config, Module root);

  // From audio_codes of `codebooks` to audio_values.
  Part decoder_part(std::int64_t codebooks) const;
  // From input_values to audio_codes, at the lowest bandwidth.
  Part encoder_part() const;

 private:
  struct Filter {
    std::int64_t in = 1;
    std::int64_t out = 1;
    std::int64_t size = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
  };

  Value convolve(const Value& x, const Module& module, const Filter& filter) const;
  Value upsample(const Value& x, const Module& module, std::int64_t in, std::int64_t ratio) const;
  // These two take the next modules of `layers`, and move `index` past them.
  Value residual_blocks(Value x, const Module& layers, std::int64_t& index, std::int64_t channels) const;
  Value recur(const Value& x, const Module& layers, std::int64_t& index, std::int64_t channels) const;
  TensorPtr codebook(std::int64_t index) const;

  Config config_;
  Module root_;
  std::int64_t width_;
  std::int64_t filters_;
  std::int64_t audio_channels_;
  bool is_causal_;
  Dims ratios_;
};

}  // namespace onnxq::models
