#include "options/words.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/choices.h"
#include "base/error.h"
#include "options/options.h"

namespace onnxq {
namespace {

[[noreturn]] void refuse(std::string_view flag, std::string_view wanted, std::string_view word, std::string hint = {}) {
  // Flags that take a list, or an optional value, swallow an input that follows them.
  if (std::error_code ignored; std::filesystem::exists(word, ignored)) hint = "put the input before the options";
  fail_usage(formatted("{} takes {}, not {}", flag, wanted, quote(word)), std::move(hint));
}

// Digits alone, of at most 18 places.
std::optional<std::int64_t> read_digits(std::string_view digits) {
  std::int64_t number = 0;
  if (digits.empty() || digits.size() > 18 || digits.find_first_not_of("0123456789") != std::string_view::npos) {
    return std::nullopt;
  }
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

}  // namespace

bool parse_boolean(std::string_view flag, std::string_view word) {
  if (find_choice(word, std::array<std::string_view, 5>{"true", "t", "yes", "y", "1"})) return true;
  if (find_choice(word, std::array<std::string_view, 5>{"false", "f", "no", "n", "0"})) return false;
  refuse(flag, "true or false", word);
}

int parse_count(std::string_view flag, std::string_view word) {
  const std::optional<std::int64_t> number = read_digits(word);
  if (!number || *number > 1'000'000) refuse(flag, "a whole number from 0 to 1000000", word);
  return static_cast<int>(*number);
}

std::uint64_t parse_size(std::string_view flag, std::string_view word) {
  constexpr std::array<std::string_view, 14> kUnits = {"",    "B", "k",  "kB",  "KiB", "M",  "MB",
                                                       "MiB", "G", "GB", "GiB", "T",   "TB", "TiB"};
  constexpr std::array<double, 14> kBytes = {1,      1,   1e3, 1e3,    0x1p10, 1e6,  1e6,
                                             0x1p20, 1e9, 1e9, 0x1p30, 1e12,   1e12, 0x1p40};
  const std::string_view number = word.substr(0, word.find_first_not_of("0123456789."));
  std::string_view unit_name = word.substr(number.size());
  if (unit_name.starts_with(' ')) unit_name.remove_prefix(1);
  const std::size_t point = std::min(number.find('.'), number.size());
  const std::string_view decimals = point < number.size() ? number.substr(point + 1) : "0";

  const std::optional<std::int64_t> whole = read_digits(number.substr(0, point));
  const std::optional<std::int64_t> fraction = read_digits(decimals);
  if (const std::optional<std::size_t> unit = find_choice(unit_name, kUnits); whole && fraction && unit) {
    const double amount =
        static_cast<double>(*whole) + static_cast<double>(*fraction) / std::pow(10.0, decimals.size());
    const double bytes = std::round(amount * kBytes.at(*unit));
    if (bytes >= 1 && bytes < 0x1p62) return static_cast<std::uint64_t>(bytes);
  }
  refuse(flag, "a size such as 256MB, 1.5GB or 64MiB", word);
}

std::string parse_path(std::string_view flag, std::string_view word) {
  if (word.empty()) fail_usage(formatted("{} takes a path, but was given an empty one", flag));
  return std::string(word);
}

std::size_t parse_choice(std::string_view flag, std::string_view word, std::span<const std::string_view> choices) {
  if (const std::optional<std::size_t> index = find_choice(word, choices)) return *index;
  refuse(flag, formatted("one of {}", joined(choices)), word, did_you_mean(word, choices));
}

Mode parse_mode(std::string_view flag, std::string_view word) {
  const std::vector<std::string_view> names = mode_names();
  if (const std::optional<std::size_t> index = find_choice(word, names)) return static_cast<Mode>(*index);
  std::string hint = did_you_mean(word, names);
  if (word == "quantized") hint = "the mode of NAME_quantized.onnx is q8";
  if (word == "int4") hint = "did you mean \"q4\"?";
  refuse(flag, formatted("the modes {}", joined(names)), word, hint);
}

Override parse_override(std::string_view flag, std::string_view word) {
  const std::size_t equals = word.find('=');  // The first, because a scheme can hold "block=64".
  if (equals == 0 || equals == std::string_view::npos) {
    fail_usage(formatted("{} takes PATTERN=SCHEME, not {}", flag, quote(word)), "for example: --set '*lm_head*=int8'");
  }
  return {std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

}  // namespace onnxq
