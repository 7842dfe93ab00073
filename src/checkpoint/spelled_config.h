#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "checkpoint/config.h"

namespace onnxq {

// The text of the config.json in `folder`, with the sizes that it left to the defaults of transformers.
std::string config_with_sizes(const std::filesystem::path& folder, std::span<const ImpliedSize> sizes);

// A generation_config.json from what such a text, or its decoder's section, says of special tokens.
std::string generation_config(const std::string& config);

}  // namespace onnxq
