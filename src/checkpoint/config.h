#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json/json_field.h"

namespace onnxq {

// A size that a config.json leaves to the defaults of transformers, which JavaScript clients do not know.
struct ImpliedSize {
  std::vector<std::string> path;  // Of keys, from the root.
  std::int64_t value = 0;
};

// A checkpoint's config.json, or a section of it. Each accessor takes the value that transformers gives a key which is
// missing or null. It throws an Error that names the key if the value is absurd.
class Config {
 public:
  static constexpr std::int64_t kLargestSize = std::int64_t{1} << 24;
  static constexpr std::uint64_t kLargestFile = std::uint64_t{16} << 20;

  explicit Config(JsonField root);
  static Config read(const std::filesystem::path& file);

  const JsonField& field() const { return field_; }
  std::optional<JsonField> find(std::string_view key) const { return field_.find(key); }
  // An empty one if the key is missing.
  Config section(std::string_view key) const;

  std::int64_t size(std::string_view key, std::int64_t fallback, std::int64_t most = kLargestSize) const;
  std::int64_t layers(std::string_view key, std::int64_t fallback) const;
  // A number of equal parts of `whole`.
  std::int64_t divisor(std::string_view key, std::int64_t fallback, std::int64_t whole) const;
  // A token's number, or a count that may be zero.
  std::int64_t index(std::string_view key, std::int64_t fallback) const;
  // Above zero.
  double number(std::string_view key, double fallback) const;
  // For these two, null switches the feature off, and gives zero.
  std::int64_t size_or_none(std::string_view key, std::int64_t fallback) const;
  double number_or_none(std::string_view key, double fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string text(std::string_view key, std::string_view fallback) const;
  // The outputs of a classifier.
  std::int64_t labels(std::int64_t fallback = 2) const;
  // For each layer, whether `layer_types` gives it a sliding window. Empty without that key.
  std::vector<bool> sliding_layers(std::int64_t count) const;

  // These throw Unsupported: always, or unless the key is missing or has that value.
  [[noreturn]] void refuse(std::string_view key) const;
  void require_flag(std::string_view key, bool value) const;
  void require_text(std::string_view key, std::string_view value) const;
  // Unless it is missing, null or empty.
  void require_none(std::string_view key) const;

  // Of all sections, so far.
  const std::vector<ImpliedSize>& implied_sizes() const { return *implied_; }

 private:
  JsonField field_;
  std::vector<std::string> path_;
  std::shared_ptr<std::vector<ImpliedSize>> implied_;
};

}  // namespace onnxq
