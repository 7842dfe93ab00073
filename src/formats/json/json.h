// Reading and writing nlohmann-json's values. Its full header is slow to compile, so only the .cc files that build or
// edit a document include <nlohmann/json.hpp>. JsonField reads one without it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace onnxq {

// Objects keep the order of their keys, and find one by a linear search.
using Json = nlohmann::ordered_json;

inline constexpr std::size_t kDeepestJson = 64;

enum class JsonNumbers : std::uint8_t {
  kAsValues,
  // For editing a file of someone else's. A number that would be written back otherwise, such as a whole number beyond
  // 64 bits, is held as a binary value with its spelling, which json_text() writes as it is.
  kAsSpelled,
};

// Parses an object as people save one: in UTF-8 or UTF-16, with a byte order mark, a title above it, comments or a
// Markdown fence. Refuses a key that is given twice. Errors begin with `file`.
Json parse_json_object(std::string_view bytes, const std::filesystem::path& file,
                       JsonNumbers numbers = JsonNumbers::kAsValues);

// Adds a member that `object` does not have yet, without the search that makes a long object take quadratic time.
Json& append_member(Json& object, std::string key, Json value);

// The text that Python's json.dumps gives, with no final newline. Invalid UTF-8 becomes U+FFFD.
std::string json_text(const Json& value, int indent, bool ascii_only = true);

}  // namespace onnxq
