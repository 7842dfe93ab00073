#pragma once

#include <cstdint>
#include "models/blocks/decoder.h"
#include "models/blocks/layers.h"

namespace onnxq::models {

class Gpt2 {
 public:
  // `root` holds the transformer and its head.
  Gpt2(const Config& config, const Module& root);

  std::int64_t width() const { return width_; }
  DecoderShape shape() const { return {layers_, heads_}; }
  Vocabulary vocabulary() const;
  // From embeddings to the last norm's output. With `memory`, each layer attends to that too.
  Value operator()(Value x, const Value& positions, Decoder& decoder, const Value& memory = {}) const;

 private:
  Config config_;
  Module root_;
  Module model_;
  std::int64_t width_;
  std::int64_t layers_;
  Heads heads_;
};

}  // namespace onnxq::models
