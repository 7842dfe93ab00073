#include "run/resolve.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/choices.h"
#include "base/error.h"
#include "options/modes.h"
#include "options/target.h"
#include "quantize/scheme.h"

namespace onnxq {
namespace {

using Names = std::set<std::string>;

void collect_op_types(const Graph& graph, Names& op_types) {
  for (const Node& node : graph.nodes) {
    op_types.insert(node.op_type);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.type == Attribute::Type::kGraphs) continue;
      for (const Graph& subgraph : attribute.graphs) collect_op_types(subgraph, op_types);
    }
  }
}

// The names that `others` lacks, for a message; empty if there are none.
std::string list_absent(const Names& names, const Names& others) {
  constexpr std::size_t kMostShown = 12;
  std::vector<std::string> absent;
  std::ranges::set_difference(names, others, std::back_inserter(absent));
  const std::size_t hidden = absent.size() - std::min(absent.size(), kMostShown);
  absent.resize(absent.size() - hidden);
  std::ranges::transform(absent, absent.begin(), quote);
  return joined(absent) + (hidden > 0 ? formatted(" and {} more", hidden) : "");
}

void check_options(const QuantizeOptions& options) {
  mode_options_of(options);  // For its ranges.
  if (options.max_file_size == 0) fail_usage("max_file_size must be more than 0");
  if (options.compat && !options.calibration.empty()) {
    fail_usage("--calibration cannot be combined with --compat, which rounds as the Transformers.js script does");
  }
  if (options.static_ranges && options.calibration.empty()) {
    fail_usage("--static needs the ranges of the activations",
               "run `onnxq calibrate`, and name its file with --calibration");
  }
  if (options.q8_blocks && (options.compat || options.static_ranges))
    fail_usage("--q8-blocks cannot be combined with --compat or --static, which have operators of their own");
  if (options.q8_blocks && !traits(options.target).more_widths && !traits(options.target).is_standard()) {
    fail_usage(formatted("some runtimes of the target {} cannot load 8-bit blocks", quote(traits(options.target).name)),
               "add --target tjs4, webgpu, ort or onnx, or leave out --q8-blocks");
  }
  for (const Override& override : options.overrides) parse_scheme(override.scheme);
  if (!options.recipe.empty() && (changes_settings(options) || !options.config.empty() || options.static_ranges)) {
    fail_usage(
        "a recipe holds all of its settings, so it cannot be combined with a config or with options that set them",
        "edit the recipe, or change single weights with --keep and --set");
  }
}

void check_ort_config(const OrtConfig& ort, const QuantizeOptions& options) {
  const std::string file = printable_path(options.config);
  if (ort.is_static && !options.static_ranges) {
    fail_usage(formatted("{} describes static quantization, which needs sample inputs", file),
               "add --static --calibrate --data PATH");
  }
  if (!options.save_recipe.empty() && (ort.narrows_nodes() || ort.signed_activations || ort.symmetric_activations)) {
    fail_usage(formatted("a recipe cannot record the choice of nodes or activations in {}", file),
               "leave out --save-recipe, and keep the config");
  }
}

void check_mode(Mode mode, const QuantizeOptions& options) {
  if (options.compat && !traits(mode).is_default) {
    fail_usage(
        formatted("the Transformers.js script has no mode {}, so --compat has nothing to match", mode_name(mode)),
        "write that mode in a run without --compat");
  }
  if (offers(options.target, mode)) return;
  std::vector<std::string_view> offering;
  for (const TargetTraits& target : all_targets()) {
    if (offers(target.target, mode)) offering.emplace_back(target.name);
  }
  fail_usage(formatted("the runtimes of the target {} cannot load mode {}", quote(traits(options.target).name),
                       mode_name(mode)),
             formatted("leave it out of --modes, or choose a --target that offers it: {}", joined(offering)));
}

std::vector<Mode> choose_modes(const QuantizeOptions& options, const QuantizeConfig& config) {
  std::vector<Mode> modes;
  for (const ModeTraits& mode : all_modes()) {
    bool is_chosen = mode.is_default && offers(options.target, mode.mode) && options.recipe.empty();
    if (!config.sections.empty()) is_chosen = config.find(mode.mode) != nullptr;
    if (!options.modes.empty()) is_chosen = std::ranges::count(options.modes, mode.mode) > 0;
    if (!is_chosen) continue;
    if (options.recipe.empty()) check_mode(mode.mode, options);
    modes.push_back(mode.mode);
  }
  return modes;
}

Settings default_settings(const QuantizeOptions& options, Mode mode, std::span<const std::string> op_types) {
  Settings settings = settings_of(options);
  settings.mode = mode;
  if (options.compat) {
    settings.method = Method::kRtn;
    settings.optimize = false;
  }
  // WebGPU runs a norm and the products behind it as one shader, but only without zero points.
  settings.is_symmetric = settings.method == Method::kRtn || traits(options.target).fuses_cache;
  settings.calibrated = !options.calibration.empty();
  if (options.static_ranges && settings.is_eight_bit())
    settings.static_settings = StaticSettings{*options.static_ranges};
  // Level 4 gives garbage where a CPU runtime moves a float16 node to float32, and these modes are meant for GPUs.
  if (settings.computes_in_half()) settings.accuracy_level.reset();
  if (traits(mode).block_size != 0) settings.block_size = traits(mode).block_size;
  if (options.compat) {
    settings.per_channel = false;
    settings.accuracy_level.reset();
    const auto wants_unsigned = [](const std::string& op) {
      return op == "Conv" || op == "GroupQueryAttention" || op == "MultiHeadAttention";
    };
    if (std::ranges::any_of(op_types, wants_unsigned)) settings.weight_type = WeightType::kQUInt8;
  }
  return settings;
}

}  // namespace

std::vector<std::string> list_op_types(const ModelGraph& model) {
  Names op_types;
  collect_op_types(model.graph, op_types);
  return {op_types.begin(), op_types.end()};
}

Resolver::Resolver(const QuantizeOptions& options) : options_(&options) {
  check_options(options);
  if (!options.config.empty()) {
    ort_ = read_ort_config(options.config);
    config_ = ort_ ? ort_->config : read_config(options.config);
  }
  if (!options.recipe.empty()) recipe_ = read_recipe(options.recipe);
  modes_ = choose_modes(options, config_);
  if (ort_ && std::ranges::any_of(modes_, [](Mode mode) { return Settings{.mode = mode}.is_eight_bit(); }))
    check_ort_config(*ort_, options);
  if (options.static_ranges &&
      std::ranges::none_of(modes_, [](Mode mode) { return Settings{.mode = mode}.is_eight_bit(); })) {
    fail_usage("--static acts on the modes q8, int8 and uint8, and this run writes none of them");
  }
}

std::uint64_t Resolver::max_file_size() const {
  const bool is_default = options_->max_file_size == QuantizeOptions().max_file_size;
  return recipe_ && is_default ? recipe_->max_file_size : options_->max_file_size;
}

Names Resolver::listed_models() const {
  Names listed;
  if (recipe_) {
    for (const RecipeModel& model : recipe_->models) listed.insert(model.name);
  }
  for (const ConfigSection& section : config_.sections) {
    for (const ConfigModel& model : section.models) listed.insert(model.name);
  }
  return listed;
}

bool Resolver::passes_over(const std::string& model) const {
  if (!recipe_ || (model != "decoder_model" && model != "decoder_with_past_model")) return false;
  const Names listed = listed_models();
  return listed.contains("decoder_model_merged") && !listed.contains(model);
}

void Resolver::match_models(std::span<const InputModel> models, std::vector<std::string>& warnings) {
  if (ort_) warnings.insert(warnings.end(), ort_->warnings.begin(), ort_->warnings.end());
  Names present;
  for (const InputModel& model : models) present.insert(model.name);
  // One plan and one model belong together whatever the file is called now.
  if (recipe_ && models.size() == 1 && recipe_->models.size() == 1) recipe_->models.front().name = models.front().name;
  const Names listed = listed_models();

  const std::string file = printable_path(recipe_ ? options_->recipe : options_->config);
  if (const std::string unlisted = list_absent(present, listed); recipe_ && !unlisted.empty()) {
    fail_input(formatted("{}: the recipe has no plan for {}", file, unlisted),
               formatted("it was saved for {}", list_absent(listed, {})));
  }
  if (const std::string missing = list_absent(listed, present); !missing.empty()) {
    warnings.push_back(formatted("{} lists models that are missing from the input: {}", file, missing));
  }
}

std::vector<Mode> Resolver::modes(const std::string& model) const {
  if (!recipe_) return modes_;
  std::vector<Mode> saved;
  for (const Settings& variant : recipe_for(model).variants) saved.push_back(variant.mode);
  for (const Mode mode : modes_) {
    if (std::ranges::count(saved, mode) == 0) {
      fail_usage(formatted("{}: the recipe has no plan for {} in mode {}", printable_path(options_->recipe),
                           quote(model), mode_name(mode)),
                 "leave out --modes to write the modes that it has");
    }
  }
  return modes_.empty() ? saved : modes_;
}

Settings Resolver::settings(const std::string& model, Mode mode, std::span<const std::string> op_types) const {
  Settings settings;
  if (recipe_) {
    settings = *std::ranges::find(recipe_for(model).variants, mode, &Settings::mode);
    if (settings.calibrated == options_->calibration.empty()) {
      fail_usage(formatted("{}: the plan for {} in mode {} was made {} a calibration", printable_path(options_->recipe),
                           quote(model), mode_name(mode), settings.calibrated ? "with" : "without"),
                 settings.calibrated ? "name that file with --calibration"
                                     : "leave out --calibration, or make a new recipe with it");
    }
  } else {
    settings = default_settings(*options_, mode, op_types);
    apply_options(mode_options_of(*options_).over(config_.options_for(mode, model)).used_by(mode), settings);
    if (mode != Mode::kQ8) settings.weight_type = mode == Mode::kUint8 ? WeightType::kQUInt8 : WeightType::kQInt8;
    if (ort_ && settings.is_eight_bit()) ort_->apply(settings);
  }
  settings.overrides.insert(settings.overrides.end(), options_->overrides.begin(), options_->overrides.end());
  return settings;
}

std::optional<std::string> Resolver::compare_op_types(const std::string& model,
                                                      std::span<const std::string> op_types) const {
  const Names actual(op_types.begin(), op_types.end());
  for (const ConfigSection& section : config_.sections) {
    const ConfigModel* entry = section.find(model);
    if (entry == nullptr || !entry->op_types) continue;
    const Names listed(entry->op_types->begin(), entry->op_types->end());
    std::vector<std::string> differences;
    if (const std::string extra = list_absent(actual, listed); !extra.empty())
      differences.push_back("also has " + extra);
    if (const std::string gone = list_absent(listed, actual); !gone.empty()) differences.push_back("lacks " + gone);
    if (differences.empty()) continue;
    return formatted("{}: the op_types of {} differ from its graph, which {}", printable_path(options_->config),
                     quote(model), joined(differences, ", and "));
  }
  return std::nullopt;
}

const RecipeModel& Resolver::recipe_for(const std::string& model) const {
  return *std::ranges::find(recipe_->models, model, &RecipeModel::name);
}

}  // namespace onnxq
