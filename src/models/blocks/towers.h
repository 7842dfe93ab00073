#pragma once

#include <cstdint>
#include <functional>
#include "models/blocks/transformer_layer.h"
#include "models/request.h"

namespace onnxq::models {

// One half of a model that compares images with texts, as CLIP and SigLIP have it.
struct Tower {
  // `kind` is "text" or "vision".
  Tower(const Request& request, std::string_view kind, const UsualSizes& usual);

  // The tokens with their positions.
  Value embed_text(const Value& ids, std::int64_t usual_vocabulary, std::int64_t usual_longest) const;
  Value encode(Value x, const Value& bias = {}) const;

  Config config;
  Module model;
  TransformerLayer layer;
};

inline constexpr const char* kTexts = "text_batch_size";
inline constexpr const char* kImages = "image_batch_size";

// Gives the part its four outputs, from embeddings of [rows, width]. `bias` may be absent.
void add_similarities(Part& part, const Value& texts, const Value& images, std::int64_t width,
                      const TensorPtr& log_scale, const Value& bias = {});

}  // namespace onnxq::models
