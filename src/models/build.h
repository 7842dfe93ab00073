#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "models/request.h"

namespace onnxq::models {

struct BuildOptions {
  std::string task;  // Empty means that of the config.
  std::set<std::string> wanted;
  bool fuses_cache = false;
};

struct BuiltCheckpoint {
  Parts parts;  // Float models, whose weights are views of `files`. Products read theirs through a Transpose.
  std::vector<NamedSourcePtr> files;
  Task task = Task::kFeatures;
  std::vector<ImpliedSize> implied_sizes;
  std::vector<std::string> warnings;
};

// Reads config.json and the headers of the safetensors files. Throws Unsupported if the checkpoint may be sound, but is
// not one that onnxq builds.
BuiltCheckpoint build_checkpoint(const std::filesystem::path& folder, const BuildOptions& options);

}  // namespace onnxq::models
