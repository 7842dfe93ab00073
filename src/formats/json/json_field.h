#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json/json.h"

namespace onnxq {

// A value in a file that a person may have edited. It knows its place, so that each accessor can throw an input Error
// that names the file, the key and what was found. The Json must outlive it.
class JsonField {
 public:
  JsonField(const Json& root, const std::filesystem::path& file);

  const std::string& key() const { return value_->key; }
  bool is_null() const { return value_->type == Json::Type::kNull; }

  bool boolean() const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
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
  // Refuses this object's other keys, suggesting the nearest.
  void allow_keys(std::span<const std::string_view> names) const;

  [[noreturn]] void fail(std::string_view problem, std::string hint = {}) const;
  // "... must be WANTED, but is 7".
  [[noreturn]] void fail_wanting(std::string_view wanted, std::string hint = {}) const;

 private:
  JsonField(const Json& value, std::string file, std::string place);

  JsonField member(const Json& value) const;
  const Json& require(Json::Type type, std::string_view wanted) const;

  const Json* value_;
  std::string file_;
  std::string place_;  // "q8.per_channel"; empty at the root.
};

}  // namespace onnxq
