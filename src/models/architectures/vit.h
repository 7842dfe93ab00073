#pragma once

#include <cstdint>
#include "models/blocks/transformer_layer.h"

namespace onnxq::models {

// With the names that DINOv2 has too.
inline constexpr AttentionNames kVitAttention = {"attention.attention.query", "attention.attention.key",
                                                 "attention.attention.value", "attention.output.dense",
                                                 "layernorm_before"};

struct ImageFeatures {
  Value hidden;  // [batch, 1 + patches, width]
  std::int64_t width = 1;
};

ImageFeatures vit_features(const Config& config, const Module& model, const Value& pixels);

}  // namespace onnxq::models
