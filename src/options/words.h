// The values of options as people type them. Each function throws a usage Error that names `flag` and says what would
// work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "onnxq/onnxq.h"

namespace onnxq {

// As the Transformers.js script reads one.
bool parse_boolean(std::string_view flag, std::string_view word);
int parse_count(std::string_view flag, std::string_view word);
// Bytes, with an optional unit: "1.5GB" and "64M" count in thousands, "64MiB" in 1024s.
std::uint64_t parse_size(std::string_view flag, std::string_view word);
std::string parse_path(std::string_view flag, std::string_view word);
// The index in `choices`.
std::size_t parse_choice(std::string_view flag, std::string_view word, std::span<const std::string_view> choices);
Mode parse_mode(std::string_view flag, std::string_view word);
// PATTERN=SCHEME
Override parse_override(std::string_view flag, std::string_view word);

}  // namespace onnxq
