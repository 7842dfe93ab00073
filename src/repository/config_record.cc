#include "repository/config_record.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "options/modes.h"

namespace onnxq {
namespace {

// The models that this run wrote in `mode`, each with all of its options.
std::vector<ConfigModel> new_models(std::span<const WrittenModel> written, Mode mode) {
  std::vector<ConfigModel> models;
  for (const WrittenModel& model : written) {
    const auto settings = std::ranges::find(model.variants, mode, &Settings::mode);
    if (settings == model.variants.end()) continue;
    models.push_back({model.name, std::nullopt, all_options_of(*settings).used_by(mode)});
    if (settings->is_eight_bit()) models.back().op_types = model.op_types;
  }
  return models;
}

// The models of an earlier section, listed there or merely present, each with all of its recorded options.
std::vector<ConfigModel> earlier_models(const ConfigSection& section, const std::vector<std::string>& present) {
  std::vector<ConfigModel> models = section.models;
  for (const std::string& name : present) {
    if (section.find(name) == nullptr) models.push_back({name, std::nullopt, {}});
  }
  const ModeOptions common = section.options.over({.op_block_list = std::vector<std::string>()});
  for (ConfigModel& model : models) model.options = model.options.over(common).used_by(section.mode);
  return models;
}

// The section states the options of this run. A model that was made otherwise states the difference in its own entry.
ConfigSection merge_section(Mode mode, const std::vector<ConfigModel>& fresh, std::vector<ConfigModel> models) {
  for (const ConfigModel& model : fresh) {
    const auto replaced = std::ranges::find(models, model.name, &ConfigModel::name);
    (replaced != models.end() ? *replaced : models.emplace_back()) = model;
  }
  ConfigSection section = {mode, fresh.front().options, {}};
  section.options.weight_type.reset();
  for (ConfigModel& model : models) {
    model.options = model.options.unlike(section.options);
    if (model.op_types || model.options != ModeOptions()) section.models.push_back(std::move(model));
  }
  return section;
}

// The one set of options that describes all sections, if there is one.
std::optional<ModeOptions> common_options(const QuantizeConfig& config, const ModeOptions& given) {
  // No block size means each mode's default, which is the only way to say 32 for q4 and 64 for bnb4.
  const bool leaves_block_size = !given.block_size && std::ranges::all_of(config.sections, [](const auto& section) {
    const int usual = traits(section.mode).block_size;
    return section.options.block_size.value_or(usual) == usual;
  });
  ModeOptions common;
  for (const ConfigSection& section : config.sections) {
    ModeOptions own = section.options.over({.op_block_list = std::vector<std::string>()});
    if (const int usual = traits(section.mode).block_size; usual != 0) own.block_size = own.block_size.value_or(usual);
    if (leaves_block_size) own.block_size.reset();
    if (own.over(common) != common.over(own)) return std::nullopt;
    common = own.over(common);
  }
  return common.over(given);
}

// Whether the options layout, which has no entries for models, may drop this one.
bool is_dispensable(const ConfigModel& model, Mode mode, std::span<const WrittenModel> written) {
  const auto wrote_it = [&](const WrittenModel& candidate) {
    return candidate.name == model.name && std::ranges::count(candidate.variants, mode, &Settings::mode) > 0;
  };
  return std::ranges::any_of(written, wrote_it) &&
         model.options == ModeOptions{.weight_type = model.options.weight_type};
}

}  // namespace

std::filesystem::path record_path(const std::filesystem::path& folder, std::vector<std::string>& warnings) {
  if (!is_foreign_config(folder / kConfigFileName)) return folder / kConfigFileName;
  warnings.push_back(formatted("{} is another tool's file and stays as it is; this run is recorded in {}",
                               printable_path(folder / kConfigFileName),
                               printable_path(folder / kSpareConfigFileName)));
  return folder / kSpareConfigFileName;
}

QuantizeConfig read_earlier_record(const std::filesystem::path& file) {
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) return {};
  try {
    return read_config(file);
  } catch (const Error& error) {
    throw Error(error.kind(), error.what(), "the run must add its entries to this file: mend it or remove it");
  }
}

QuantizeConfig record_run(std::span<const WrittenModel> written, const QuantizeConfig& given,
                          const QuantizeConfig& earlier, const ListEarlierModels& list_earlier) {
  QuantizeConfig config;
  for (const ModeTraits& row : all_modes()) {
    const std::vector<ConfigModel> fresh = new_models(written, row.mode);
    const ConfigSection* before = earlier.find(row.mode);
    if (!fresh.empty()) {
      config.sections.push_back(merge_section(
          row.mode, fresh,
          before != nullptr ? earlier_models(*before, list_earlier(row.mode)) : std::vector<ConfigModel>()));
    } else if (before != nullptr) {
      config.sections.push_back(*before);
    }
  }

  if (given.layout == ConfigLayout::kFlat) {
    const Mode mode = given.sections.at(0).mode;
    const bool loses_nothing =
        std::ranges::count(earlier.sections, mode, &ConfigSection::mode) == std::ssize(earlier.sections);
    if (loses_nothing && !new_models(written, mode).empty()) return {ConfigLayout::kFlat, {}, {*config.find(mode)}};
  }
  if (given.layout == ConfigLayout::kOptions) {
    const bool loses_nothing = std::ranges::all_of(config.sections, [&](const ConfigSection& section) {
      return std::ranges::all_of(
          section.models, [&](const ConfigModel& model) { return is_dispensable(model, section.mode, written); });
    });
    ModeOptions unused = given.shared;
    unused.weight_type.reset();
    if (const std::optional<ModeOptions> common = common_options(config, unused); common && loses_nothing) {
      config.layout = ConfigLayout::kOptions;
      config.shared = *common;
    }
  }
  return config;
}

}  // namespace onnxq
