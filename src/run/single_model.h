// Runs that write one model under a given name, and no other file but its data: what the Python package needs beyond
// the command line.
#pragma once

#include <filesystem>
#include <set>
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

// Writes the model again, without imports that it does not use, and with the inputs and outputs in `half_ports` in
// float16. It takes no settings, and its output cannot be its input.
void copy_single_model(const SingleModelOptions& options, const std::set<std::string>& half_ports);

}  // namespace onnxq
