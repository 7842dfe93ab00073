// The layers of BART, whose names Whisper and MusicGen share.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "models/blocks/decoder.h"
#include "models/blocks/transformer_layer.h"

namespace onnxq::models {

struct BartStack {
  struct Usual {
    std::int64_t layers;
    std::int64_t heads;
    std::int64_t inner;
  };

  // `side` is "encoder" or "decoder", with which the config's keys begin.
  static BartStack read(const Config& config, std::string_view side, std::int64_t width, const Usual& usual);
  // With the names that all of them have.
  static TransformerLayer named_layer(TransformerLayer layer);

  DecoderShape decoder_shape() const { return {.layers = count, .heads = layer.heads(), .keeps_encoder = true}; }
  Value encode(Value x, const Module& module, const Value& bias = {}) const;
  // `cross_weights`, unless null, gets each layer's attention to the memory.
  Value decode(Value x, const Module& module, Decoder& decoder, const Memory& memory,
               std::vector<Value>* cross_weights = nullptr) const;

  TransformerLayer layer;
  std::int64_t count = 1;
};

}  // namespace onnxq::models
