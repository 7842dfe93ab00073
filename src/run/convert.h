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
  // Where write_repository_to_calibrate() has put the models that `calibration` was made from.
  std::filesystem::path calibrated_repository;
};

// Makes a repository in `output` from the checkpoint in the folder `input`. On an error nothing appears. Throws
// Unsupported where the Python package's exporter may succeed.
QuantizeReport convert(const ConvertOptions& options);

// Checks the options as convert() does, and writes their float models and companions to `calibrated_repository`.
void write_repository_to_calibrate(ConvertOptions options);

}  // namespace onnxq
