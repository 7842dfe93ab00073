#pragma once

#include <cstdint>
#include <functional>

#include "models/blocks/decoder.h"
#include "models/blocks/layers.h"

namespace onnxq::models {

// A model that is a decoder alone.
struct TextGenerator {
  DecoderShape shape;
  std::int64_t width = 1;
  Vocabulary vocabulary;
  // From the tokens' embeddings to the last norm's output.
  std::function<Value(Value, Decoder&)> body;
  double logit_cap = 0;

  // For generating text, or for features.
  Parts build(const Request& request) const;
};

}  // namespace onnxq::models
