// The options that flags, configs and recipes share, and their precedence. options/table.h declares each.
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
inline constexpr std::array<std::string_view, 3> kRangesNames = {"mse", "percentile", "minmax"};
std::vector<std::string_view> mode_names();
std::vector<std::string_view> target_names();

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

// What the caller has set. Throws a usage Error for a value that is out of range.
ModeOptions mode_options_of(const QuantizeOptions& options);
// With none left open.
ModeOptions all_options_of(const Settings& settings);
// Replaces the settings that `options` does not leave open.
void apply_options(const ModeOptions& options, Settings& settings);

// The default settings, with those of `options` that a config cannot hold.
Settings settings_of(const QuantizeOptions& options);
// Whether `options` gives any setting another value than its default.
bool changes_settings(const QuantizeOptions& options);

}  // namespace onnxq
