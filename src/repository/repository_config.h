// The section `transformers.js_config` of a repository's config.json. Transformers.js believes it rather than look at
// the models: for the number of their data files, the type of their cache and the variant to load by default.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

inline constexpr std::string_view kRepositoryConfigName = "config.json";

// The element type of the model's key-value cache inputs, which its variants keep. kUndefined if it has none.
ElementType cache_type(const ModelGraph& model);

struct NewFile {
  std::string model;  // "model"
  std::string dtype;  // "q4", or "fp32" for a float model.
  std::string stem;   // "model_q4"
  std::size_t data_files = 0;
  bool has_half_cache = false;  // Whatever the float model has.
};

// A repository's onnx/ folder as it is once a run has finished.
struct FolderFacts {
  std::vector<NewFile> new_files;
  ElementType cache = ElementType::kUndefined;  // Of the float models.
  std::vector<std::string> stems;               // Of all its models, old and new.
  bool is_complete = true;                      // False if more variants are about to be written.
};

struct CorrectedConfig {
  std::string text;
  std::vector<std::string> keys;            // Those that were wrong.
  std::vector<std::string> dropped_dtypes;  // Defaults that named a variant which is not there.
};

// config.json made true of `facts`, with all else kept; nothing if it is true already. What it said of all files at
// once still holds for those that are not new.
std::optional<CorrectedConfig> correct_config(std::string_view bytes, const std::filesystem::path& file,
                                              const FolderFacts& facts);

}  // namespace onnxq
