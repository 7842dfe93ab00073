#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace onnxq {

struct InputModel {
  std::string name;  // The file's, without ".onnx".
  std::filesystem::path path;
};

// What a run reads and where it writes. An empty folder is the current one.
struct RunPaths {
  std::vector<InputModel> models;  // Sorted, and never empty.
  bool is_repository = false;
  std::filesystem::path input_root;
  std::filesystem::path output_root;    // For quantize_config.json.
  std::filesystem::path models_folder;  // `output_root`, or its onnx/ for a repository.
};

// `input` is a model, a folder of models or a repository. An empty `output` means beside the input.
RunPaths find_paths(const std::filesystem::path& input, const std::filesystem::path& output,
                    std::vector<std::string>& warnings);

// The sorted names, less `ending`, of the files in `folder` that have that ending and are not hidden. None if there is
// no such folder.
std::vector<std::string> stems_in(const std::filesystem::path& folder, const std::string& ending);

}  // namespace onnxq
