// Weighs flags, config, recipe and defaults into the Settings of each variant.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "quantize/files/ort_config.h"
#include "quantize/files/quantize_config.h"
#include "quantize/files/recipe.h"
#include "repository/inputs.h"

namespace onnxq {

// The sorted operator names that a config lists for a model: those of its graph and subgraphs, without its functions.
std::vector<std::string> list_op_types(const ModelGraph& model);

class Resolver {
 public:
  // Checks the options, and reads the config or recipe that they name. `options` must outlive the resolver.
  explicit Resolver(const QuantizeOptions& options);

  // An empty one, nested by mode, if none was given.
  const QuantizeConfig& config() const { return config_; }
  std::uint64_t max_file_size() const;

  // The models that the config or recipe lists.
  std::set<std::string> listed_models() const;
  // Whether the recipe has a plan for a merged decoder, and none for this half of it, which no client then loads.
  bool passes_over(const std::string& model) const;
  // Compares the run's models with those that the config or recipe lists. Call it once, before the functions below.
  void match_models(std::span<const InputModel> models, std::vector<std::string>& warnings);

  // In the order of Mode.
  std::vector<Mode> modes(const std::string& model) const;
  // The overrides of the options come last, after any of the recipe's.
  Settings settings(const std::string& model, Mode mode, std::span<const std::string> op_types) const;
  // A warning, if the config lists other operators for the model.
  std::optional<std::string> compare_op_types(const std::string& model, std::span<const std::string> op_types) const;

 private:
  const RecipeModel& recipe_for(const std::string& model) const;

  const QuantizeOptions* options_;
  QuantizeConfig config_;
  std::optional<OrtConfig> ort_;  // If the config is Optimum's.
  std::optional<Recipe> recipe_;
  std::vector<Mode> modes_;  // Empty if the recipe decides.
};

}  // namespace onnxq
