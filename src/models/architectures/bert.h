#pragma once

#include <cstdint>
#include "models/blocks/text_encoder.h"
#include "models/blocks/transformer_layer.h"

namespace onnxq::models {

// What BERT, RoBERTa and MPNet share.
struct BertFamily {
  BertFamily(const Request& checkpoint, std::string_view prefix, std::string_view head, std::int64_t usual_vocabulary);

  // The norm and the layers. `bias` is for attention.
  Value encode(const Value& embeddings, const Value& bias) const;
  Value embed_positions(const Value& positions) const;
  Value embed_types(const Value& types) const;
  Value decode_words(const Value& transformed, const Module& head) const;
  void add_roberta_heads();

  const Request& request;
  Module model;
  TransformerLayer layer;
  Vocabulary vocabulary;
  TextEncoder encoder;
};

}  // namespace onnxq::models
