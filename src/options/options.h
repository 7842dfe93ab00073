// The options that flags, configs and recipes share: their spellings, their ranges and their precedence.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnxq/onnxq.h"
#include "options/settings.h"

namespace onnxq {

// Each in the order of its enum.
inline constexpr std::array<std::string_view, 2> kWeightTypeNames = {"QInt8", "QUInt8"};
inline constexpr std::array<std::string_view, 2> kMethodNames = {"search", "rtn"};
inline constexpr std::array<std::string_view, 3> kRangesNames = {"mse", "percentile", "minmax"};
std::vector<std::string_view> mode_names();
std::vector<std::string_view> target_names();

inline constexpr int kHighestAccuracyLevel = 4;
inline constexpr std::string_view kBlockSizes = "16, 32, 64, 128 or 256";
constexpr bool is_block_size(std::int64_t size) { return size >= 16 && size <= 256 && (size & (size - 1)) == 0; }

// What one source, such as the flags or a section of a config, says. An empty option is one that it leaves open.
struct ModeOptions {
  std::optional<bool> per_channel;
  std::optional<bool> reduce_range;
  std::optional<WeightType> weight_type;
  std::optional<int> block_size;
  std::optional<bool> is_symmetric;
  std::optional<std::optional<int>> accuracy_level;  // A record can also say that there was none.
  std::optional<int> quant_type;
  std::optional<std::vector<std::string>> op_block_list;

  bool operator==(const ModeOptions&) const = default;

  // These options, with those that are open taken from `fallback`.
  ModeOptions over(const ModeOptions& fallback) const;
  // Those that `other` lacks or gives another value.
  ModeOptions unlike(const ModeOptions& other) const;
  // Those that have an effect in `mode`.
  ModeOptions used_by(Mode mode) const;
};

// With none left open.
ModeOptions all_options_of(const Settings& settings);
// Replaces the settings that `options` does not leave open.
void apply_options(const ModeOptions& options, Settings& settings);

}  // namespace onnxq
