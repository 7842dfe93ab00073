#include "repository/inputs.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "options/modes.h"
#include "platform/file.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

bool is_earlier_output(const std::string& stem) {
  // Transformers.js loads 1-bit variants too, which other tools write.
  return stem.ends_with("_q1") || stem.ends_with("_q1f16") ||
         std::ranges::any_of(all_modes(), [&](const ModeTraits& mode) { return stem.ends_with(mode.suffix); });
}

std::vector<InputModel> models_in(const fs::path& folder) {
  std::vector<InputModel> models;
  for (const std::string& stem : stems_in(folder, ".onnx")) {
    if (!is_earlier_output(stem)) models.push_back({stem, folder / (stem + ".onnx")});
  }
  return models;
}

[[noreturn]] void fail_without_models(const fs::path& folder) {
  for (const fs::path& place : {folder / "onnx", folder}) {
    if (const std::vector<std::string> stems = stems_in(place, ".onnx"); !stems.empty()) {
      fail_input(formatted("{}: no float model: every .onnx file here is named like an earlier output, as {} is",
                           printable_path(place), quote(stems.front() + ".onnx")),
                 "to quantize one of them all the same, give its own path");
    }
  }
  for (const char* ending : {".safetensors", ".bin", ".gguf"}) {
    if (const std::vector<std::string> stems = stems_in(folder, ending); !stems.empty()) {
      fail_input(formatted("{}: no .onnx file in this folder, only weights such as {}", printable_path(folder),
                           quote(stems.front() + ending)),
                 "`onnxq convert FOLDER -o DIR` exports a PyTorch checkpoint to ONNX and quantizes it");
    }
  }
  fail_input(formatted("{}: no .onnx file in this folder", printable_path(folder)),
             "give a model, a folder of models, or a repository with an onnx/ folder");
}

}  // namespace

std::vector<std::string> stems_in(const fs::path& folder, const std::string& ending) {
  std::vector<std::string> stems;
  std::error_code error;
  fs::directory_iterator entry(folder.empty() ? "." : folder, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) return stems;
  for (; !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    std::error_code ignored;  // A broken link is listed, so that reading it can say what is wrong.
    if (name.ends_with(ending) && !name.starts_with('.') && !entry->is_directory(ignored)) {
      stems.push_back(name.substr(0, name.size() - ending.size()));
    }
  }
  if (error) fail_io(folder, "list the folder", error.value());
  std::ranges::sort(stems);
  return stems;
}

RunPaths find_paths(const fs::path& input, const fs::path& output, std::vector<std::string>& warnings) {
  if (input.empty()) fail_usage("no input was given", "name a model, a folder of models or a repository");
  std::error_code error;
  const fs::file_status status = fs::status(input, error);
  if (status.type() == fs::file_type::not_found && !fs::is_symlink(fs::symlink_status(input, error))) {
    fail_input(formatted("{}: no such file or folder", printable_path(input)),
               input.has_extension() || input.is_absolute() ? "check the path"
                                                            : "for a model's name on the hub, use `onnxq convert`");
  }

  RunPaths paths;
  if (fs::is_directory(status)) {
    paths.input_root = input;
    paths.models = models_in(input / "onnx");
    paths.is_repository = !paths.models.empty();
    std::vector<InputModel> in_root = models_in(input);
    if (!paths.is_repository) {
      paths.models = std::move(in_root);
    } else if (!in_root.empty()) {
      warnings.push_back(formatted("{} is a repository, so only the models in its onnx/ folder are quantized, not {}",
                                   printable_path(input), quote(in_root.front().name + ".onnx")));
    }
    if (paths.models.empty()) fail_without_models(input);
  } else {
    paths.input_root = input.parent_path();
    const bool is_onnx = input.extension() == ".onnx" || input.extension() == ".ONNX";
    paths.models = {{(is_onnx ? input.stem() : input.filename()).string(), input}};
  }

  paths.output_root = output.empty() ? paths.input_root : output;
  paths.models_folder = paths.is_repository ? paths.output_root / "onnx" : paths.output_root;
  if (!output.empty() && !fs::is_directory(output, error) &&
      (fs::exists(output, error) || output.extension() == ".onnx")) {
    fail_usage(formatted("{}: the output must be a folder, not a file", printable_path(output)),
               formatted("files in it are named after the input, such as {}",
                         quote(variant_file_name(paths.models.front().name, Mode::kQ8))));
  }
  return paths;
}

}  // namespace onnxq
