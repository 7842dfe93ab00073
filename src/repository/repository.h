// Keeps a repository's config.json true of the models beside it.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnxq/onnxq.h"
#include "repository/inputs.h"
#include "repository/repository_config.h"

namespace onnxq {

// The config.json that the output root needs for Transformers.js to load the variants, unless it is right as it is.
// `reports` has an entry for each of `paths.models`, and `cache` is their cache_type(). A run that was not given a
// repository, but writes into one's onnx/ folder, only gets a warning.
std::optional<std::string> corrected_repository_config(const RunPaths& paths, std::span<const ModelReport> reports,
                                                       ElementType cache, std::vector<std::string>& warnings);

// The same for the float models that `optimize` has written.
std::optional<std::string> config_for_optimized_models(const RunPaths& paths, std::span<const OptimizedModel> reports,
                                                       ElementType cache, std::vector<std::string>& warnings);

// The same for a repository whose models in onnx/ are all new. The default dtype is left if `variants_follow`.
std::optional<std::string> config_for_float_models(const std::filesystem::path& root, bool variants_follow,
                                                   std::vector<std::string>& warnings);

}  // namespace onnxq
