// The files that `convert` puts beside the models: configuration, tokenizer, processor, sentence modules and voices.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace onnxq {

// Refuses a folder that holds a model: new files among its variants would mix two models.
void check_holds_no_model(const std::filesystem::path& folder);

// `name` leads from a repository's root, with "/".
bool is_companion(std::string_view name);
// The sorted names of those that the folder has.
std::vector<std::string> find_companions(const std::filesystem::path& root);
// Whether the folder has a tokenizer's files, but not the one that Transformers.js reads.
bool lacks_tokenizer_json(const std::filesystem::path& root);

using FileTexts = std::map<std::string, std::string>;

// The companions that Transformers.js needs otherwise than `root` has them, or besides. Rewriting a
// tokenizer.json for version 2 takes many times its size in memory, so a large one needs `joins_any_merges`.
FileTexts adapted_companions(const std::filesystem::path& root, bool joins_any_merges);

}  // namespace onnxq
