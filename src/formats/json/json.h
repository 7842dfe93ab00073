// JSON as plain data. nlohmann-json parses and escapes it, behind this header because it is slow to compile and because
// its own values do not keep the spelling of numbers, which matters when a file of someone else's is edited.
#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace onnxq {

struct Json {
  enum class Type : std::uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };

  Type type = Type::kNull;
  std::string text = "null";  // A string's content, or another scalar's spelling.
  std::string key;            // In the object that holds this value.
  std::vector<Json> items;    // Of an array or an object, in order.

  // Not explicit: a value stands for its JSON, so that documents read as literals.
  Json() = default;
  Json(std::string_view value) : type(Type::kString), text(value) {}
  Json(const std::string& value) : type(Type::kString), text(value) {}
  Json(const std::filesystem::path& value) : type(Type::kString), text(value.string()) {}
  template <std::same_as<bool> T>
  Json(T value) : type(Type::kBool), text(value ? "true" : "false") {}
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Json(T value) : type(Type::kNumber), text(std::to_string(value)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}
  template <typename T>
  Json(const std::vector<T>& values) : type(Type::kArray), items(values.begin(), values.end()) {}

  static Json number(std::string spelling);
  static Json array();
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});

  // Null if there is no such member, or this is no object.
  const Json* find(std::string_view name) const;
  Json* find(std::string_view name);
  // Replaces the member of that name, or adds one at the end.
  Json& set(std::string_view name, Json value);
};

inline constexpr std::size_t kDeepestJson = 64;

// Parses an object as people save one: in UTF-8 or UTF-16, with a byte order mark, a title above it, comments or a
// Markdown fence. Refuses a key that is given twice. Errors begin with `file`.
Json parse_json_object(std::string_view bytes, const std::filesystem::path& file);

// The text that Python's json.dumps gives, with no final newline. Invalid UTF-8 becomes U+FFFD.
std::string json_text(const Json& value, int indent, bool ascii_only = true);

}  // namespace onnxq
