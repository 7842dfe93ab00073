#include "quantize/files/options_json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "options/table.h"

namespace onnxq {
namespace {

OptionValue read_count(const Option& option, const JsonField& field) {
  if (option.range.wanted.empty()) return field.integer(0, std::numeric_limits<int>::max());
  const std::int64_t count = field.integer(0, option.range.most);
  if (count == 0 && option.range.zero_is_open) return Open();
  if (!option.allows(count)) field.fail_wanting(option.range.wanted);
  return count;
}

OptionValue read_value(const Option& option, const JsonField& object) {
  const std::optional<JsonField> field = object.find(option.name);
  if (!field) return option.range.may_be_none && object.has(option.name) ? OptionValue(nullptr) : Open();
  switch (option.kind) {
    case Option::Kind::kSwitch:
    case Option::Kind::kBoolean:
      return field->boolean();
    case Option::Kind::kCount:
      return read_count(option, *field);
    case Option::Kind::kSize:
      return field->integer(1, std::numeric_limits<std::int64_t>::max());
    case Option::Kind::kChoice:
      return static_cast<std::int64_t>(field->choice(option.choices));
    case Option::Kind::kPath:
      return field->string();
    case Option::Kind::kList:
    case Option::Kind::kRepeated:
      break;
  }
  return field->strings();
}

Json value_json(const Option& option, const OptionValue& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return *truth;
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    return option.choices.empty() ? Json(*number) : Json(option.choices.at(static_cast<std::size_t>(*number)));
  }
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* words = std::get_if<std::vector<std::string>>(&value)) return *words;
  return nullptr;
}

// The names of the options that have `member`, and then `others`.
template <typename Owner>
std::vector<std::string_view> keys_of(Member<Owner> Option::* member, std::span<const std::string_view> others) {
  std::vector<std::string_view> keys;
  for (const Option& option : all_options()) {
    if (option.*member) keys.push_back(option.name);
  }
  keys.insert(keys.end(), others.begin(), others.end());
  return keys;
}

}  // namespace

ModeOptions read_options(const JsonField& object, std::span<const std::string_view> other_keys,
                         std::span<const std::string_view> choice_keys) {
  object.allow_keys(keys_of(&Option::config, other_keys), choice_keys);
  ModeOptions options;
  for (const Option& option : all_options()) {
    if (option.config) option.config.set(options, read_value(option, object));
  }
  return options;
}

void write_options(const ModeOptions& options, Json& object) {
  for (const Option& option : all_options()) {
    const OptionValue value = option.config ? option.config.get(options) : Open();
    if (!is_open(value)) object[std::string(option.name)] = value_json(option, value);
  }
}

void read_settings(const JsonField& object, std::span<const std::string_view> other_keys, Settings& settings) {
  object.allow_keys(keys_of(&Option::setting, other_keys));
  for (const Option& option : all_options()) {
    if (!option.setting) continue;
    if (option.recipe_needs_it) object.at(option.name);
    if (const OptionValue value = read_value(option, object); !is_open(value)) option.setting.set(settings, value);
  }
}

void write_settings(const Settings& settings, Json& object) {
  for (const bool is_in_configs : {false, true}) {
    for (const Option& option : all_options()) {
      if (!option.setting || static_cast<bool>(option.config) != is_in_configs) continue;
      object[std::string(option.name)] = value_json(option, option.setting.get(settings));
    }
  }
}

}  // namespace onnxq
