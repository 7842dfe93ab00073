#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnxq/onnxq.h"
#include "repository/inputs.h"

namespace onnxq {

inline constexpr std::string_view kRepositoryConfigName = "config.json";

// The config.json that the output root needs for Transformers.js to find the variants' data files, unless it is right
// as it is. `reports` has an entry for each of `paths.models`. A run that was not given a repository, but writes into
// one's onnx/ folder, only gets a warning.
std::optional<std::string> corrected_repository_config(const RunPaths& paths, std::span<const ModelReport> reports,
                                                       std::vector<std::string>& warnings);

}  // namespace onnxq
