#include "base/choices.h"

#include <algorithm>

#include "base/text.h"

namespace onnxq {

bool is_choice(std::string_view word, std::string_view choice) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
  return std::ranges::equal(word, choice, {}, lower, lower);
}

std::optional<std::size_t> find_choice(std::string_view word, std::span<const std::string_view> choices) {
  for (std::size_t index = 0; index < choices.size(); ++index) {
    if (is_choice(word, choices[index])) return index;
  }
  return std::nullopt;
}

std::string did_you_mean(std::string_view word, std::span<const std::string_view> choices) {
  const std::string_view nearest = nearest_word(word, choices);
  return nearest.empty() ? std::string() : formatted("did you mean {}?", quote(nearest));
}

}  // namespace onnxq
