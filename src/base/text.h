#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace onnxq {

// Compiled once, so that no other file pays for fmt's templates and the library needs no libfmt.
std::string format_erased(fmt::string_view pattern, fmt::format_args arguments);

template <typename... Args>
std::string formatted(fmt::format_string<Args...> pattern, const Args&... arguments) {
  return format_erased(pattern, fmt::make_format_args(arguments...));
}

// `text` with control codes, direction overrides and invalid UTF-8 spelled as escapes.
std::string printable(std::string_view text);
std::string printable_path(const std::filesystem::path& path);

// A name from a file, for a message: printable, in double quotes, and cut short if it is very long.
std::string quote(std::string_view name);

// "1.5 MB", in powers of 1000.
std::string human_bytes(std::uint64_t bytes);

// The candidate that `word` is most likely a misspelling of, or empty if none is near.
std::string_view nearest_word(std::string_view word, std::span<const std::string_view> candidates);

// Matches the whole of `text`. `*` stands for any run of characters and `?` for one.
bool matches_glob(std::string_view pattern, std::string_view text);

}  // namespace onnxq
