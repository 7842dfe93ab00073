#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "onnxq/onnxq.h"

namespace onnxq {

// A weight's scheme in a saved plan, in the spelling of quantize/scheme.h.
struct PlannedWeight {
  std::string name;
  std::string scheme;
};

// The nodes that the 8-bit modes may rewrite. Only the stand-ins for onnxruntime's functions narrow it, so recipes do
// not record it.
struct NodeChoice {
  std::set<std::string> op_types;  // Empty means all.
  std::set<std::string> names;     // Likewise.
  std::set<std::string> excluded_names;
  bool in_subgraphs = true;

  bool allows(const std::string& op_type, const std::string& name) const {
    return (op_types.empty() || op_types.contains(op_type)) && (names.empty() || names.contains(name)) &&
           !excluded_names.contains(name);
  }
};

// Static 8-bit quantization. Only quantize_static() sets more than `ranges`, so recipes record no more.
struct StaticSettings {
  Ranges ranges = Ranges::kMse;
  double percentile = 99.999;
  bool signed_activations = false;
  bool symmetric_activations = false;
  bool stands_alone = false;  // Products are static too, and what cannot be static stays in float.
};

// What one variant of one model is made with, once flags, config, recipe and defaults have been weighed. Values are in
// range: `block_size` is a power of two from 16 to 256.
struct Settings {
  Mode mode = Mode::kQ8;
  bool compat = false;
  Target target = Target::kDefault;
  Method method = Method::kSearch;
  bool calibrated = false;
  std::optional<StaticSettings> static_settings;
  bool per_channel = true;
  bool reduce_range = false;
  WeightType weight_type = WeightType::kQInt8;
  int block_size = 32;
  bool is_symmetric = false;
  std::optional<int> accuracy_level = 4;
  int quant_type = 1;
  std::vector<std::string> op_block_list;
  NodeChoice nodes;
  std::vector<PlannedWeight> replayed;  // From a recipe, by exact name.
  std::vector<Override> overrides;      // These win over `replayed`.
  bool optimize = true;                 // Never true with `compat`.
  bool refine = true;
  bool q8_blocks = false;

  bool is_eight_bit() const { return mode == Mode::kQ8 || mode == Mode::kInt8 || mode == Mode::kUint8; }
  bool computes_in_half() const { return mode == Mode::kFp16 || mode == Mode::kQ4f16 || mode == Mode::kQ2f16; }
  bool blocks(std::string_view op_type) const {
    for (const std::string& blocked : op_block_list) {
      if (blocked == op_type) return true;
    }
    return false;
  }
};

}  // namespace onnxq
