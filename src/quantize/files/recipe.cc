#include "quantize/files/recipe.h"

#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/json/escaped_names.h"
#include "options/modes.h"
#include "options/target.h"
#include "platform/file.h"
#include "quantize/files/options_json.h"
#include "quantize/scheme.h"

namespace onnxq {
namespace {

constexpr int kVersion = 1;
constexpr std::uint64_t kLargestRecipe = std::uint64_t{64} << 20;

std::string read_scheme(const JsonField& field) {
  const std::string& scheme = field.string();
  try {
    parse_scheme(scheme);
  } catch (const Error& error) {
    field.fail(formatted("is no scheme: {}", error.what()), error.hint());
  }
  return scheme;
}

Settings read_variant(const JsonField& field, const ModeTraits& mode) {
  Settings settings = {.mode = mode.mode};
  if (mode.block_size != 0) settings.block_size = mode.block_size;
  read_settings(field, std::to_array<std::string_view>({"calibrated", "static", "overrides", "weights"}), settings);
  if (settings.compat) settings.optimize = false;
  if (const auto calibrated = field.find("calibrated")) settings.calibrated = calibrated->boolean();
  if (settings.calibrated && settings.compat) field.fail("cannot be both compat and calibrated");
  if (const auto ranges = field.find("static")) {
    if (!settings.calibrated || !settings.is_eight_bit()) ranges->fail("is only for a calibrated 8-bit mode");
    settings.static_settings = StaticSettings{static_cast<Ranges>(ranges->choice(kRangesNames))};
  }

  if (!offers(settings.target, mode.mode) || (settings.compat && !mode.is_default)) {
    field.fail(formatted("is a mode that {} does not offer", settings.compat ? "compat" : "its target"));
  }
  if (mode.mode == Mode::kInt8) settings.weight_type = WeightType::kQInt8;
  if (mode.mode == Mode::kUint8) settings.weight_type = WeightType::kQUInt8;
  if (const std::optional<JsonField> overrides = field.find("overrides")) {
    for (const JsonField& rule : overrides->elements()) {
      rule.allow_keys(std::array<std::string_view, 2>{"pattern", "scheme"});
      settings.overrides.push_back({unescaped(rule.at("pattern").string(), rule), read_scheme(rule.at("scheme"))});
    }
  }
  if (const std::optional<JsonField> weights = field.find("weights")) {
    for (const JsonField& weight : weights->members()) {
      settings.replayed.push_back({unescaped(weight.key(), weight), read_scheme(weight)});
    }
    if (settings.compat && !settings.replayed.empty()) weights->fail("must be empty under compat");
  }
  return settings;
}

Json variant_json(const Settings& settings) {
  Json object = Json::object();
  write_settings(settings, object);
  if (settings.calibrated) object["calibrated"] = true;
  if (settings.static_settings)
    object["static"] = kRangesNames.at(static_cast<std::size_t>(settings.static_settings->ranges));
  // The plan does not replace them: they also reach small tensors, and under compat there is no plan.
  Json& overrides = object["overrides"] = Json::array();
  for (const Override& rule : settings.overrides) {
    overrides.push_back(Json::object({{"pattern", escaped(rule.pattern)}, {"scheme", rule.scheme}}));
  }
  Json& weights = object["weights"] = Json::object();
  for (const PlannedWeight& weight : settings.replayed) {
    append_member(weights, escaped(weight.name), weight.scheme);
  }
  return object;
}

}  // namespace

Recipe parse_recipe(std::string_view bytes, const std::filesystem::path& file) {
  const JsonField root = JsonField::parse(bytes, file);
  if (!root.has("version")) {
    root.fail("is no recipe: it has no \"version\"",
              "--save-recipe writes one; a quantize_config.json goes with --config");
  }
  if (const std::int64_t found = root.at("version").integer(1, std::numeric_limits<int>::max()); found > kVersion) {
    root.fail(formatted("is a recipe of version {}, but this onnxq reads version {}", found, kVersion),
              "upgrade onnxq");
  }
  root.allow_keys(std::array<std::string_view, 5>{"version", "onnxq", "tuned", "max_file_size", "models"});

  Recipe recipe;
  if (const std::optional<JsonField> size = root.find("max_file_size")) {
    recipe.max_file_size = static_cast<std::uint64_t>(size->integer(1, std::numeric_limits<std::int64_t>::max()));
  }
  for (const JsonField& field : root.at("models").members()) {
    field.allow_keys({}, mode_names());
    RecipeModel& model = recipe.models.emplace_back();
    model.name = unescaped(field.key(), field);
    for (const ModeTraits& mode : all_modes()) {
      if (const auto variant = field.find_choice_key(mode.name)) model.variants.push_back(read_variant(*variant, mode));
    }
    if (model.variants.empty()) field.fail("has no mode");
  }
  if (recipe.models.empty()) root.at("models").fail("is empty");
  return recipe;
}

Recipe read_recipe(const std::filesystem::path& file) {
  return parse_recipe(read_small_file(file, kLargestRecipe), file);
}

std::string recipe_text(const Recipe& recipe) {
  Json root = Json::object({{"version", kVersion}, {"onnxq", version()}, {"max_file_size", recipe.max_file_size}});
  Json& models = root["models"] = Json::object();
  for (const RecipeModel& model : recipe.models) {
    Json& variants = models[escaped(model.name)] = Json::object();
    for (const Settings& settings : model.variants)
      variants[std::string(mode_name(settings.mode))] = variant_json(settings);
  }
  return json_text(root, 2) + '\n';
}

}  // namespace onnxq
