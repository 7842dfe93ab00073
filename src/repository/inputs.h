// Which models a folder holds, and where their variants go.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

struct InputModel {
  std::string name;  // The file's, without ".onnx". In a pipeline it has its folder's before it: "unet/model".
  std::filesystem::path path;
};

// The name of the model in a file that was asked for by its own path.
std::string model_name(const std::filesystem::path& file);

enum class FolderKind : std::uint8_t {
  kPlain,       // The models are in the folder itself.
  kRepository,  // They are in onnx/.
  kPipeline,    // diffusers': model_index.json, and a folder for each part.
};

struct FoundModels {
  FolderKind kind = FolderKind::kPlain;
  std::vector<InputModel> models;  // The float ones, sorted.
  std::vector<std::string> notes;  // On .onnx files that a user might expect among them.
};

// For a folder that need not be on this machine. `files` and the paths of the result lead from its root, with "/".
FoundModels choose_models(std::span<const std::string> files,
                          const std::function<ModelGraph(const std::string& file)>& read);
FoundModels find_models(const std::filesystem::path& folder);

// What a run reads and where it writes. An empty folder is the current one.
struct RunPaths {
  std::vector<InputModel> models;  // Sorted, and never empty.
  FolderKind kind = FolderKind::kPlain;
  std::filesystem::path input_root;
  std::filesystem::path output_root;    // For quantize_config.json.
  std::filesystem::path models_folder;  // What the models' names lead from: `output_root`, or a repository's onnx/.
};

// `input` is a model or a folder. An empty `output` means beside the input.
RunPaths find_paths(const std::filesystem::path& input, const std::filesystem::path& output,
                    std::vector<std::string>& warnings);

// The sorted names, less `ending`, of the files in `folder` that have that ending and are not hidden. None if there is
// no such folder.
std::vector<std::string> stems_in(const std::filesystem::path& folder, const std::string& ending);
// The sorted names of the folders in `folder` that are not hidden.
std::vector<std::string> folders_in(const std::filesystem::path& folder);
// As stems_in(), of the folders in `folder`, as "unet/model".
std::vector<std::string> stems_below(const std::filesystem::path& folder, const std::string& ending);

}  // namespace onnxq
