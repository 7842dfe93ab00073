// Runs that write one model under a given name, and no other file but its data: what the Python package needs beyond
// the command line.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/workers.h"
#include "options/settings.h"

namespace onnxq {

struct SingleModelOptions {
  std::filesystem::path input;
  std::filesystem::path output;  // The model's file. It may be the input.
  std::filesystem::path calibration;
  Settings settings;
  bool external_data = false;  // Write the larger tensors to OUTPUT.data.
  Workers::Observer observer;
};

// For the stand-ins for onnxruntime's functions. Returns the warnings.
std::vector<std::string> quantize_single_model(const SingleModelOptions& options);

}  // namespace onnxq
