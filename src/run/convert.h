#pragma once

#include <string>

#include "onnxq/onnxq.h"
#include "repository/new_repository.h"

namespace onnxq {

struct ConvertOptions : QuantizeOptions {
  std::string task;  // Empty means that of config.json.
  bool writes_float = true;
  bool writes_variants = true;
  std::string base_model;  // For the model card.
  FileTexts more_files;    // Companions that a host has made.
};

// Makes a repository in `output` from the checkpoint in the folder `input`. On an error nothing appears. Throws
// Unsupported where the Python package's exporter may succeed.
QuantizeReport convert(const ConvertOptions& options);

}  // namespace onnxq
