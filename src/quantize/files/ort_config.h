// ort_config.json, in which Optimum records how it quantized a model. See docs/config.md.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "options/settings.h"
#include "quantize/files/quantize_config.h"

namespace onnxq {

struct OrtConfig {
  QuantizeConfig config;  // What a quantize_config.json can say too.
  NodeChoice nodes;
  bool is_static = false;
  bool signed_activations = false;
  bool symmetric_activations = false;
  std::vector<std::string> warnings;  // On what onnxq does otherwise.

  bool narrows_nodes() const {
    return !nodes.op_types.empty() || !nodes.names.empty() || !nodes.excluded_names.empty();
  }
  // Gives an 8-bit variant what `config` cannot hold.
  void apply(Settings& settings) const;
};

// Empty if the file holds another kind of object.
std::optional<OrtConfig> read_ort_config(const std::filesystem::path& file);

}  // namespace onnxq
