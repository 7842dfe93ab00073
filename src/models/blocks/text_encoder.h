#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "models/blocks/layers.h"
#include "models/request.h"

namespace onnxq::models {

// A model that reads a text, and the heads that it may have.
struct TextEncoder {
  struct Head {
    std::function<Value(const Value&)> apply;  // To the hidden states.
    std::vector<std::string_view> tensors;     // Patterns for what other tasks have no use for.
  };

  Part part;
  Value ids = part.integers("input_ids");
  Value mask = part.integers("attention_mask");
  std::int64_t width = 1;
  std::int64_t vocabulary_size = 1;
  Head masked_words;
  Head text_classes;
  Head before_token_scores;  // If not empty, it comes before the Linear of the token classes and of the answers.
  std::string_view answers_module = "qa_outputs";

  Parts build(const Request& request, const Value& hidden);
};

// RoBERTa's positions: padding is at `padding_id`, and tokens count on from there.
Value positions_after_padding(const Value& ids, std::int64_t padding_id);

}  // namespace onnxq::models
