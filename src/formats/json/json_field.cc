#include "formats/json/json_field.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/choices.h"
#include "base/error.h"

namespace onnxq {

JsonField::JsonField(const Json& root, const std::filesystem::path& file)
    : value_(&root), file_(printable_path(file)) {}

JsonField JsonField::parse(std::string_view bytes, const std::filesystem::path& file) {
  auto document = std::make_shared<const Json>(parse_json_object(bytes, file));
  JsonField root(*document, file);
  root.document_ = std::move(document);
  return root;
}

bool JsonField::is_null() const { return value_->is_null(); }
bool JsonField::is_string() const { return value_->is_string(); }
bool JsonField::is_object() const { return value_->is_object(); }
bool JsonField::is_list() const { return value_->is_array(); }

bool JsonField::boolean() const {
  if (!value_->is_boolean()) fail_wanting("true or false");
  return value_->get<bool>();
}

std::int64_t JsonField::integer(std::int64_t least, std::int64_t most) const {
  bool is_whole = value_->is_number_integer();
  if (value_->is_number_unsigned()) is_whole = std::in_range<std::int64_t>(value_->get<std::uint64_t>());
  if (value_->is_number_float()) {
    const auto real = value_->get<double>();
    is_whole = std::abs(real) <= 0x1p53 && std::trunc(real) == real;
  }
  const std::int64_t number = is_whole ? value_->get<std::int64_t>() : 0;
  if (!is_whole || number < least || number > most)
    fail_wanting(formatted("a whole number from {} to {}", least, most));
  return number;
}

double JsonField::number(double least, double most) const {
  if (!value_->is_number() || value_->get<double>() < least || value_->get<double>() > most)
    fail_wanting(formatted("a number from {} to {}", least, most));
  return value_->get<double>();
}

const std::string& JsonField::string() const {
  if (!is_string()) fail_wanting("text in double quotes");
  return value_->get_ref<const std::string&>();
}

std::vector<std::string> JsonField::strings() const {
  std::vector<std::string> result;
  for (const JsonField& element : elements()) result.push_back(element.string());
  return result;
}

std::size_t JsonField::choice(std::span<const std::string_view> names) const {
  const std::string wanted = formatted("one of {}", joined(names));
  if (!is_string()) fail_wanting(wanted);
  const std::string& word = string();
  if (const std::optional<std::size_t> index = find_choice(word, names)) return *index;
  fail_wanting(wanted, did_you_mean(word, names));
}

std::vector<JsonField> JsonField::elements() const {
  constexpr std::size_t kLongest = 10'000;  // Lists hold operators and patterns, which are compared with every node.
  if (!value_->is_array()) fail_wanting("a list in square brackets");
  const Json& items = *value_;
  if (items.size() > kLongest) fail(formatted("has {} items, but the limit is {}", items.size(), kLongest));
  std::vector<JsonField> result;
  result.reserve(items.size());
  for (const Json& item : items) {
    result.push_back(child(item, {}, formatted("{}[{}]", place_, result.size())));
  }
  return result;
}

std::vector<JsonField> JsonField::members() const {
  std::vector<JsonField> result;
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) result.push_back(member(key, value));
  return result;
}

bool JsonField::has(std::string_view name) const { return object().contains(std::string(name)); }

std::optional<JsonField> JsonField::find(std::string_view name) const {
  const auto found = object().find(std::string(name));
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return member(found.key(), *found);
}

std::optional<JsonField> JsonField::find_choice_key(std::string_view name) const {
  std::optional<JsonField> found;
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) {
    if (value.is_null() || !is_choice(key, name)) continue;
    if (found) fail(formatted("has both {} and {}", quote(found->key_), quote(key)), "remove one of them");
    found = member(key, value);
  }
  return found;
}

JsonField JsonField::at(std::string_view name) const {
  std::optional<JsonField> found = find(name);
  if (!found) fail(formatted("lacks the key {}", quote(name)));
  return std::move(*found);
}

void JsonField::allow_keys(std::span<const std::string_view> names, std::span<const std::string_view> choices) const {
  for (const auto& [key, value] : object().get_ref<const Json::object_t&>()) {
    if (std::ranges::find(names, key) != names.end() || find_choice(key, choices)) continue;
    std::vector<std::string_view> all(names.begin(), names.end());
    all.insert(all.end(), choices.begin(), choices.end());
    const std::string hint = did_you_mean(key, all);
    fail(formatted("has the unknown key {}", quote(key)),
         hint.empty() ? formatted("the keys here are {}", joined(all)) : hint);
  }
}

std::string JsonField::described() const {
  if (!value_->is_primitive()) return is_list() ? "a list" : "an object";
  return is_string() ? formatted("the text {}", quote(string())) : json_text(*value_, 0).substr(0, 40);
}

std::string JsonField::message(std::string_view problem) const {
  return formatted("{}: {} {}", file_, place_.empty() ? "the file" : quote(place_), problem);
}

void JsonField::fail(std::string_view problem, std::string hint) const {
  fail_input(message(problem), std::move(hint));
}

void JsonField::fail_wanting(std::string_view wanted, std::string hint) const {
  fail(formatted("must be {}, but is {}", wanted, described()), std::move(hint));
}

JsonField JsonField::child(const Json& value, std::string_view key, std::string place) const {
  JsonField field = *this;
  field.value_ = &value;
  field.key_ = key;
  field.place_ = std::move(place);
  return field;
}

JsonField JsonField::member(const std::string& key, const Json& value) const {
  // Messages cut a place short anyway, and a huge key must not be copied into each value below it.
  return child(value, key, (place_.empty() ? key : formatted("{}.{}", place_, key)).substr(0, 256));
}

const Json& JsonField::object() const {
  if (!is_object()) fail_wanting("an object");
  return *value_;
}

}  // namespace onnxq
