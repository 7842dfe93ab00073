// quantize_config.json, in the three layouts that the Transformers.js scripts have written. See docs/config.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "options/options.h"

namespace onnxq {

inline constexpr std::string_view kConfigFileName = "quantize_config.json";

enum class ConfigLayout : std::uint8_t {
  kFlat,     // The options and models of one mode, q8 unless `quantize_mode` names another.
  kByMode,   // An object for each mode.
  kOptions,  // A list of modes and one set of options for all of them.
};

struct ConfigModel {
  std::string name;  // The file's, without ".onnx".
  std::optional<std::vector<std::string>> op_types;
  ModeOptions options;  // Its weight type, and whatever else differs from its section.

  bool operator==(const ConfigModel&) const = default;
};

struct ConfigSection {
  Mode mode = Mode::kQ8;
  ModeOptions options;
  std::vector<ConfigModel> models;

  const ConfigModel* find(std::string_view model) const;
  bool operator==(const ConfigSection&) const = default;
};

struct QuantizeConfig {
  ConfigLayout layout = ConfigLayout::kByMode;
  ModeOptions shared;                   // The options at the top level, which serve every mode.
  std::vector<ConfigSection> sections;  // One for each mode that the file names. kFlat has exactly one.

  const ConfigSection* find(Mode mode) const;
  ModeOptions options_for(Mode mode, std::string_view model) const;
  bool operator==(const QuantizeConfig&) const = default;
};

// Errors begin with `file`.
QuantizeConfig parse_config(std::string_view bytes, const std::filesystem::path& file);
QuantizeConfig read_config(const std::filesystem::path& file);

// Whether there is a well-formed file that is not a config, and has none of the keys that make a layout. A config that
// is merely damaged is not foreign.
bool is_foreign_config(const std::filesystem::path& file);

// Spelled as the scripts spell it. kOptions takes its options from `shared`, the other layouts from their sections.
std::string config_text(const QuantizeConfig& config);

}  // namespace onnxq
