// The work of onnxruntime's quantize_dynamic, for the Python package's onnxq.compat.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/workers.h"
#include "onnxq/onnxq.h"
#include "plan/settings.h"

namespace onnxq {

struct DynamicOptions {
  std::filesystem::path input;
  std::filesystem::path output;  // The model's file. It may be the input.
  bool per_channel = false;
  bool reduce_range = false;
  WeightType weight_type = WeightType::kQInt8;
  NodeChoice nodes;
  bool external_data = false;  // Write the larger tensors to OUTPUT.data.
  Workers::Observer observer;
};

// Writes one model as --compat does in q8, and no other file but its data. Returns the warnings.
std::vector<std::string> quantize_dynamic(const DynamicOptions& options);

}  // namespace onnxq
