// Words that a person picks from a short list.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace onnxq {

// Whether `word` is `choice`, in any letter case.
bool is_choice(std::string_view word, std::string_view choice);
// The index of `word`, in any letter case.
std::optional<std::size_t> find_choice(std::string_view word, std::span<const std::string_view> choices);

// A hint that names the nearest choice; empty if none is near.
std::string did_you_mean(std::string_view word, std::span<const std::string_view> choices);

template <typename Words>
std::string joined(const Words& words, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& word : words) {
    text.append(before).append(word);
    before = separator;
  }
  return text;
}

}  // namespace onnxq
