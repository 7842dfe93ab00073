#include "quantize/files/quantize_config.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <unordered_set>

#include "base/choices.h"
#include "base/error.h"
#include "options/modes.h"
#include "options/table.h"
#include "platform/file.h"
#include "quantize/files/options_json.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kLargestConfig = std::uint64_t{4} << 20;
constexpr std::string_view kModelsKey = "per_model_config";

std::vector<ConfigModel> read_models(const JsonField& section) {
  std::vector<ConfigModel> models;
  const std::optional<JsonField> listed = section.find(kModelsKey);
  if (!listed) return models;
  std::unordered_set<std::string> names;
  for (const JsonField& field : listed->members()) {
    ConfigModel& model = models.emplace_back();
    model.name = field.key();
    if (model.name.ends_with(".onnx")) model.name.erase(model.name.size() - std::string_view(".onnx").size());
    if (!names.insert(model.name).second) listed->fail(formatted("lists {} twice", quote(model.name)));
    model.options = read_options(field, std::array<std::string_view, 1>{"op_types"});
    if (const auto op_types = field.find("op_types")) model.op_types = op_types->strings();
  }
  return models;
}

Mode read_mode(const JsonField& field) { return static_cast<Mode>(field.choice(mode_names())); }

void refuse_beside(const JsonField& root, std::string_view key, std::string_view other) {
  if (root.has(other)) {
    root.fail(formatted("has both {} and {}, which belong to different layouts", quote(key), quote(other)),
              "list the modes in \"modes\", or give each mode an object with its own \"per_model_config\"");
  }
}

Json models_json(const ConfigSection& section) {
  Json models = Json::object();
  for (const ConfigModel& model : section.models) {
    // Reading takes one ".onnx" off.
    Json& entry =
        append_member(models, model.name.ends_with(".onnx") ? model.name + ".onnx" : model.name, Json::object());
    if (model.op_types) entry["op_types"] = *model.op_types;
    write_options(model.options, entry);
  }
  return models;
}

// The scripts had no block list in a section, so an empty one is left out.
void write_section_options(const ConfigSection& section, Json& object) {
  write_options(section.options.unlike({.op_block_list = std::vector<std::string>()}), object);
}

Json flat_json(const ConfigSection& section) {
  Json root = Json::object();
  write_section_options(section, root);
  if (section.mode != Mode::kQ8) root["quantize_mode"] = mode_name(section.mode);
  root[std::string(kModelsKey)] = models_json(section);
  return root;
}

Json by_mode_json(const QuantizeConfig& config) {
  Json root = Json::object();
  for (const ConfigSection& section : config.sections) {
    Json& object = root[std::string(mode_name(section.mode))] = Json::object();
    if (!section.models.empty()) object[std::string(kModelsKey)] = models_json(section);
    write_section_options(section, object);
  }
  return root;
}

Json options_json(const QuantizeConfig& config) {
  Json root = Json::object();
  Json& modes = root["modes"] = Json::array();
  for (const ConfigSection& section : config.sections) modes.emplace_back(mode_name(section.mode));
  for (const Option& option : all_options()) {
    // The script had a weight type only for each model.
    if (option.config && option.name != "weight_type") root[std::string(option.name)] = nullptr;
  }
  write_options(config.shared.unlike({.op_block_list = std::vector<std::string>()}), root);
  return root;
}

}  // namespace

const ConfigModel* ConfigSection::find(std::string_view model) const {
  const auto found = std::ranges::find(models, model, &ConfigModel::name);
  return found == models.end() ? nullptr : &*found;
}

const ConfigSection* QuantizeConfig::find(Mode mode) const {
  const auto found = std::ranges::find(sections, mode, &ConfigSection::mode);
  return found == sections.end() ? nullptr : &*found;
}

ModeOptions QuantizeConfig::options_for(Mode mode, std::string_view model) const {
  const ConfigSection* section = find(mode);
  if (section == nullptr) return shared;
  const ConfigModel* entry = section->find(model);
  return (entry != nullptr ? entry->options : ModeOptions()).over(section->options).over(shared);
}

QuantizeConfig parse_config(std::string_view bytes, const std::filesystem::path& file) {
  const Json json = parse_json_object(bytes, file);
  const JsonField root(json, file);
  if (root.has("model_type") || root.has("architectures")) {
    root.fail("is a model's config.json, not a quantize_config.json");
  }
  if (root.has("version") && root.has("models")) root.fail("is a recipe, not a config", "pass it with --recipe");

  QuantizeConfig config;
  config.shared =
      read_options(root, std::array<std::string_view, 3>{kModelsKey, "quantize_mode", "modes"}, mode_names());
  for (const ModeTraits& mode : all_modes()) {
    const std::optional<JsonField> object = root.find_choice_key(mode.name);
    if (!object) continue;
    for (const std::string_view other : {kModelsKey, {"quantize_mode"}, {"modes"}})
      refuse_beside(root, mode.name, other);
    const ModeOptions options = read_options(*object, std::array<std::string_view, 2>{kModelsKey, "quantize_mode"});
    config.sections.push_back({mode.mode, options.over(config.shared.used_by(mode.mode)), read_models(*object)});
  }
  if (!config.sections.empty() || json.empty()) return config;

  if (root.has("modes")) {
    for (const std::string_view other : {kModelsKey, {"quantize_mode"}}) refuse_beside(root, "modes", other);
    config.layout = ConfigLayout::kOptions;
    const std::optional<JsonField> modes = root.find("modes");
    for (const JsonField& field : modes ? modes->elements() : std::vector<JsonField>()) {
      const Mode mode = read_mode(field);
      if (config.find(mode) == nullptr) config.sections.push_back({mode, config.shared.used_by(mode), {}});
    }
    return config;
  }

  config.layout = ConfigLayout::kFlat;
  const std::optional<JsonField> named = root.find("quantize_mode");
  const Mode mode = named ? read_mode(*named) : Mode::kQ8;
  config.sections.push_back({mode, config.shared.used_by(mode), read_models(root)});
  return config;
}

QuantizeConfig read_config(const std::filesystem::path& file) {
  return parse_config(read_small_file(file, kLargestConfig), file);
}

bool is_foreign_config(const std::filesystem::path& file) {
  bool lacks_layout = false;
  try {
    const std::string bytes = read_small_file(file, kLargestConfig);
    const JsonField root = JsonField::parse(bytes, file);
    lacks_layout = std::ranges::none_of(root.members(), [](const JsonField& member) {
      const std::string key = member.key();
      return key == kModelsKey || key == "modes" || key == "quantize_mode" ||
             (member.is_object() && find_choice(key, mode_names()));
    });
    parse_config(bytes, file);
    return false;
  } catch (const Error&) {
    return lacks_layout;
  }
}

std::string config_text(const QuantizeConfig& config) {
  constexpr int kIndent = 4;
  if (config.layout == ConfigLayout::kFlat) return json_text(flat_json(config.sections.at(0)), kIndent);
  return json_text(config.layout == ConfigLayout::kByMode ? by_mode_json(config) : options_json(config), kIndent);
}

}  // namespace onnxq
