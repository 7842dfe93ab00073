// The modules that sentence-transformers puts after a model: pooling, Dense layers and normalising.
#pragma once

#include <cstdint>
#include <filesystem>

#include "models/request.h"

namespace onnxq::models {

bool is_sentence_model(const std::filesystem::path& folder);

// Gives the part the output last_hidden_state and, if the folder lists such modules, sentence_embedding.
void add_features(Part& part, const Request& request, const Value& hidden, const Value& mask, std::int64_t width);

// [batch, width], over the steps that the mask keeps.
Value mean_of_tokens(const Value& hidden, const Value& mask);
// [batch, width]: of each row, the first or the last step that is true in `marks`, of [batch, steps].
Value marked_step(const Value& hidden, const Value& marks, bool takes_last = false);
// To length 1, along the last axis.
Value normalized(const Value& x);

}  // namespace onnxq::models
