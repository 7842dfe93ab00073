#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json/json.h"

namespace onnxq {

// A value in a file that a person may have edited. It knows its place, so that each accessor can throw an input Error
// that names the file, the key and what was found.
class JsonField {
 public:
  // `root` must outlive the field.
  JsonField(const Json& root, const std::filesystem::path& file);
  // Parses as parse_json_object() does. The fields of such a document own it together.
  static JsonField parse(std::string_view bytes, const std::filesystem::path& file);

  // In the object that holds this value; empty if none does.
  std::string key() const { return std::string(key_); }
  bool is_null() const;
  bool is_string() const;
  bool is_object() const;
  bool is_list() const;

  bool boolean() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  double number(double least, double most) const;
  const std::string& string() const;
  std::vector<std::string> strings() const;
  // The index in `names` of this string, in any letter case.
  std::size_t choice(std::span<const std::string_view> names) const;
  std::vector<JsonField> elements() const;
  std::vector<JsonField> members() const;

  // Whether this object has the member, be it null.
  bool has(std::string_view name) const;
  // Empty if this object's member is missing or null.
  std::optional<JsonField> find(std::string_view name) const;
  JsonField at(std::string_view name) const;
  // As find(), for a key that is itself a choice, such as a mode, and so may have any letter case.
  std::optional<JsonField> find_choice_key(std::string_view name) const;
  // Refuses this object's keys that are neither among `names` nor, in any letter case, among `choices`.
  void allow_keys(std::span<const std::string_view> names, std::span<const std::string_view> choices = {}) const;

  // "7", or "a list".
  std::string described() const;
  // The file and the key, and then `problem`.
  std::string message(std::string_view problem) const;
  [[noreturn]] void fail(std::string_view problem, std::string hint = {}) const;
  // "... must be WANTED, but is 7".
  [[noreturn]] void fail_wanting(std::string_view wanted, std::string hint = {}) const;

 private:
  JsonField child(const Json& value, std::string_view key, std::string place) const;
  JsonField member(const std::string& key, const Json& value) const;
  const Json& object() const;

  std::shared_ptr<const Json> document_;  // Null if the caller owns it.
  const Json* value_;
  std::string_view key_;
  std::string file_;
  std::string place_;  // "q8.per_channel"; empty at the root.
};

}  // namespace onnxq
