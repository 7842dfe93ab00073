#pragma once

#include <string_view>

#include "formats/json/json.h"

namespace onnxq {

// Older repositories leave their tokenizer's class and special tokens to the defaults of transformers, which
// Transformers.js does not know. This adds them to a tokenizer_config.json. `tokens` is special_tokens_map.json.
void add_tokenizer_defaults(Json& config, const Json& tokens, std::string_view model_type);

}  // namespace onnxq
