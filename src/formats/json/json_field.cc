#include "formats/json/json_field.h"

#include <algorithm>
#include <charconv>

#include "base/choices.h"
#include "base/error.h"

namespace onnxq {

JsonField::JsonField(const Json& root, const std::filesystem::path& file) : JsonField(root, printable_path(file), {}) {}

JsonField::JsonField(const Json& value, std::string file, std::string place)
    : value_(&value), file_(std::move(file)), place_(std::move(place)) {}

bool JsonField::boolean() const { return require(Json::Type::kBool, "true or false").text == "true"; }

std::int64_t JsonField::integer(std::int64_t least, std::int64_t most) const {
  const std::string wanted = formatted("a whole number from {} to {}", least, most);
  std::string_view digits = require(Json::Type::kNumber, wanted).text;
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  std::int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || number < least || number > most)
    fail_wanting(wanted);
  return number;
}

const std::string& JsonField::string() const { return require(Json::Type::kString, "text in double quotes").text; }

std::vector<std::string> JsonField::strings() const {
  std::vector<std::string> result;
  for (const JsonField& element : elements()) result.push_back(element.string());
  return result;
}

std::size_t JsonField::choice(std::span<const std::string_view> names) const {
  const std::string wanted = formatted("one of {}", joined(names));
  const std::string& word = require(Json::Type::kString, wanted).text;
  if (const std::optional<std::size_t> index = find_choice(word, names)) return *index;
  fail_wanting(wanted, did_you_mean(word, names));
}

std::vector<JsonField> JsonField::elements() const {
  constexpr std::size_t kLongest = 10'000;  // Lists hold operators and patterns, which are compared with every node.
  const std::vector<Json>& items = require(Json::Type::kArray, "a list in square brackets").items;
  if (items.size() > kLongest) fail(formatted("has {} items, but the limit is {}", items.size(), kLongest));
  std::vector<JsonField> result;
  result.reserve(items.size());
  for (const Json& item : items) {
    result.push_back({item, file_, formatted("{}[{}]", place_, result.size())});
  }
  return result;
}

std::vector<JsonField> JsonField::members() const {
  std::vector<JsonField> result;
  for (const Json& item : require(Json::Type::kObject, "an object").items) result.push_back(member(item));
  return result;
}

bool JsonField::has(std::string_view name) const {
  return require(Json::Type::kObject, "an object").find(name) != nullptr;
}

std::optional<JsonField> JsonField::find(std::string_view name) const {
  const Json* found = require(Json::Type::kObject, "an object").find(name);
  if (found == nullptr || found->type == Json::Type::kNull) return std::nullopt;
  return member(*found);
}

JsonField JsonField::at(std::string_view name) const {
  std::optional<JsonField> found = find(name);
  if (!found) fail(formatted("lacks the key {}", quote(name)));
  return std::move(*found);
}

void JsonField::allow_keys(std::span<const std::string_view> names) const {
  for (const Json& item : require(Json::Type::kObject, "an object").items) {
    if (std::ranges::find(names, item.key) != names.end()) continue;
    const std::string hint = did_you_mean(item.key, names);
    fail(formatted("has the unknown key {}", quote(item.key)),
         hint.empty() ? formatted("the keys here are {}", joined(names)) : hint);
  }
}

void JsonField::fail(std::string_view problem, std::string hint) const {
  fail_input(formatted("{}: {} {}", file_, place_.empty() ? "the file" : quote(place_), problem), std::move(hint));
}

void JsonField::fail_wanting(std::string_view wanted, std::string hint) const {
  std::string found = value_->text.substr(0, 40);
  if (value_->type == Json::Type::kString) found = formatted("the text {}", quote(value_->text));
  if (value_->type == Json::Type::kArray) found = "a list";
  if (value_->type == Json::Type::kObject) found = "an object";
  fail(formatted("must be {}, but is {}", wanted, found), std::move(hint));
}

JsonField JsonField::member(const Json& value) const {
  // Messages cut a place short anyway, and a huge key must not be copied into each value below it.
  return {value, file_, (place_.empty() ? value.key : formatted("{}.{}", place_, value.key)).substr(0, 256)};
}

const Json& JsonField::require(Json::Type type, std::string_view wanted) const {
  if (value_->type != type) fail_wanting(wanted);
  return *value_;
}

}  // namespace onnxq
