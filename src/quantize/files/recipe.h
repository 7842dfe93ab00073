// A run's settings and plans, saved so that it can be edited and replayed. See docs/recipes.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "options/settings.h"

namespace onnxq {

struct RecipeModel {
  std::string name;                // The file's, without ".onnx".
  std::vector<Settings> variants;  // Each with its plan in `replayed`.
};

struct Recipe {
  std::uint64_t max_file_size = QuantizeOptions().max_file_size;
  std::vector<RecipeModel> models;
};

// Errors begin with `file`.
Recipe parse_recipe(std::string_view bytes, const std::filesystem::path& file);
Recipe read_recipe(const std::filesystem::path& file);

std::string recipe_text(const Recipe& recipe);

}  // namespace onnxq
