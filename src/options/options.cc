#include "options/options.h"

#include <algorithm>

#include "base/error.h"
#include "options/modes.h"
#include "options/table.h"
#include "options/target.h"

namespace onnxq {
namespace {

// Gives each option that a config holds the value `choose(option)`.
template <typename Choose>
ModeOptions make_options(const Choose& choose) {
  ModeOptions result;
  for (const Option& option : all_options()) {
    if (option.config) option.config.set(result, choose(option));
  }
  return result;
}

OptionValue given_value(const Option& option, const QuantizeOptions& options) {
  OptionValue value = option.quantize.get(options);
  if (const auto* list = std::get_if<std::vector<std::string>>(&value); list != nullptr && list->empty()) return Open();
  if (const auto* count = std::get_if<std::int64_t>(&value); count != nullptr && !option.range.wanted.empty()) {
    if (*count == 0 && option.range.zero_is_open) return Open();
    if (!option.allows(*count))
      fail_usage(formatted("{} must be {}, not {}", option.name, option.range.wanted, *count));
  }
  return value;
}

}  // namespace

std::vector<std::string_view> mode_names() {
  std::vector<std::string_view> names;
  for (const ModeTraits& mode : all_modes()) names.push_back(mode.name);
  return names;
}

std::vector<std::string_view> target_names() {
  std::vector<std::string_view> names;
  for (const TargetTraits& target : all_targets()) names.emplace_back(target.name);
  return names;
}

ModeOptions ModeOptions::over(const ModeOptions& fallback) const {
  return make_options(
      [&](const Option& option) { return option.config.get(is_open(option.config.get(*this)) ? fallback : *this); });
}

ModeOptions ModeOptions::unlike(const ModeOptions& other) const {
  return make_options([&](const Option& option) {
    const OptionValue own = option.config.get(*this);
    return own == option.config.get(other) ? Open() : own;
  });
}

ModeOptions ModeOptions::used_by(Mode mode) const {
  return make_options([&](const Option& option) {
    return option.acts_on == nullptr || option.acts_on(mode) ? option.config.get(*this) : Open();
  });
}

ModeOptions mode_options_of(const QuantizeOptions& options) {
  return make_options([&](const Option& option) { return given_value(option, options); });
}

ModeOptions all_options_of(const Settings& settings) {
  return make_options([&](const Option& option) {
    const OptionValue value = option.setting.get(settings);
    return is_open(value) ? OptionValue(nullptr) : value;
  });
}

void apply_options(const ModeOptions& options, Settings& settings) {
  for (const Option& option : all_options()) {
    if (!option.config) continue;
    // The script writes null for a level that was not asked for, so null leaves the default.
    const OptionValue value = option.config.get(options);
    if (!is_open(value) && !is_none(value)) option.setting.set(settings, value);
  }
}

Settings settings_of(const QuantizeOptions& options) {
  Settings settings;
  for (const Option& option : all_options()) {
    if (!option.setting || option.config) continue;
    if (const OptionValue value = given_value(option, options); !is_open(value)) option.setting.set(settings, value);
  }
  return settings;
}

bool changes_settings(const QuantizeOptions& options) {
  const QuantizeOptions defaults;
  return std::ranges::any_of(all_options(), [&](const Option& option) {
    return option.setting && given_value(option, options) != given_value(option, defaults);
  });
}

}  // namespace onnxq
