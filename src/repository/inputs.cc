#include "repository/inputs.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "formats/onnx/reader.h"
#include "options/modes.h"
#include "platform/file.h"
#include "repository/file_kinds.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPipelineIndex = "model_index.json";

using ReadFile = std::function<ModelGraph(const std::string&)>;
// The stems of the .onnx files in the root, under "", and in each folder in it, under "NAME/".
using StemsByFolder = std::map<std::string, std::vector<std::string>>;

StemsByFolder stems_by_folder(std::span<const std::string> files) {
  StemsByFolder stems;
  for (const std::string& file : files) {
    const std::size_t start = file.find('/') + 1;
    const std::string name = file.substr(start);
    const bool is_hidden = file.starts_with('.') || name.starts_with('.');
    if (is_hidden || !name.ends_with(".onnx") || name.find('/') != std::string::npos) continue;
    stems[file.substr(0, start)].push_back(name.substr(0, name.rfind('.')));
  }
  for (auto& [folder, names] : stems) std::ranges::sort(names);
  return stems;
}

void add_models(const std::string& folder, std::span<const std::string> stems, const ReadFile& read,
                FoundModels& found) {
  for (const std::string& stem : stems) {
    const std::string file = folder + stem + ".onnx";
    switch (file_kind(stem, stems, [&] { return read(file); })) {
      case FileKind::kFloatModel:
        found.models.push_back({found.kind == FolderKind::kPipeline ? folder + stem : stem, file});
        break;
      case FileKind::kVariant:
        break;
      case FileKind::kNamedAsCopy:
        found.notes.push_back(formatted("{} is left out: it is named like a variant of its neighbour", quote(file)));
        break;
      case FileKind::kHoldsIntegers:
        found.notes.push_back(formatted("{} is left out: its weights are already quantized", quote(file)));
        break;
    }
  }
}

// The sorted names of the files, or of the folders, that are not hidden.
std::vector<std::string> names_in(const fs::path& folder, bool of_folders) {
  std::vector<std::string> names;
  std::error_code error;
  fs::directory_iterator entry(folder.empty() ? "." : folder, error);
  if (error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory) return names;
  for (; !error && entry != fs::directory_iterator(); entry.increment(error)) {
    std::string name = entry->path().filename().string();
    std::error_code ignored;  // A broken link is listed, so that reading it can say what is wrong.
    if (!name.starts_with('.') && entry->is_directory(ignored) == of_folders) names.push_back(std::move(name));
  }
  if (error) fail_io(folder, "list the folder", error.value());
  std::ranges::sort(names);
  return names;
}

[[noreturn]] void fail_without_models(const fs::path& folder, std::span<const std::string> notes) {
  constexpr const char* kOwnPath = "to quantize one of them all the same, give its own path";
  if (!notes.empty()) fail_input(formatted("{}: no float model: {}", printable_path(folder), notes.front()), kOwnPath);
  for (const fs::path& place : {folder / "onnx", folder}) {
    if (const std::vector<std::string> stems = stems_in(place, ".onnx"); !stems.empty()) {
      fail_input(formatted("{}: no float model: every .onnx file here is named like an earlier output, as {} is",
                           printable_path(place), quote(stems.front() + ".onnx")),
                 kOwnPath);
    }
  }
  for (const char* ending : {".safetensors", ".bin", ".gguf"}) {
    if (const std::vector<std::string> stems = stems_in(folder, ending); !stems.empty()) {
      fail_input(formatted("{}: no .onnx file in this folder, only weights such as {}", printable_path(folder),
                           quote(stems.front() + ending)),
                 "`onnxq convert FOLDER -o DIR` exports a PyTorch checkpoint to ONNX and quantizes it");
    }
  }
  if (const std::vector<std::string> below = stems_below(folder, ".onnx"); !below.empty()) {
    fail_input(formatted("{}: no float model in this folder itself, and no {} to say that its folders are one pipeline",
                         printable_path(folder), kPipelineIndex),
               formatted("give the folder that holds the models, such as that of {}", quote(below.front() + ".onnx")));
  }
  fail_input(formatted("{}: no .onnx file in this folder", printable_path(folder)),
             "give a model, a folder of models, or a repository with an onnx/ folder");
}

}  // namespace

std::string model_name(const fs::path& file) {
  const bool is_onnx = file.extension() == ".onnx" || file.extension() == ".ONNX";
  return (is_onnx ? file.stem() : file.filename()).string();
}

FoundModels choose_models(std::span<const std::string> files, const ReadFile& read) {
  StemsByFolder stems = stems_by_folder(files);
  FoundModels found = {.kind = FolderKind::kRepository};
  add_models("onnx/", stems["onnx/"], read, found);
  if (!found.models.empty()) {
    const auto unused = std::ranges::find_if(stems[""], [](const std::string& stem) { return !dtype_of(stem); });
    if (unused != stems[""].end()) {
      found.notes.push_back(
          formatted("{} is left out: in a repository, only the models in onnx/ count", quote(*unused + ".onnx")));
    }
    return found;
  }

  found.kind = FolderKind::kPlain;
  add_models("", stems[""], read, found);
  if (!found.models.empty() || std::ranges::count(files, kPipelineIndex) == 0) return found;

  found.kind = FolderKind::kPipeline;
  for (const auto& [folder, names] : stems) {
    if (!folder.empty() && folder != "onnx/") add_models(folder, names, read, found);
  }
  return found;
}

FoundModels find_models(const fs::path& folder) {
  std::vector<std::string> files = names_in(folder, false);
  if (std::ranges::count(files, kPipelineIndex) > 0) {
    for (const std::string& stem : stems_below(folder, ".onnx")) files.push_back(stem + ".onnx");
  } else {
    for (const std::string& name : names_in(folder / "onnx", false)) files.push_back("onnx/" + name);
  }
  FoundModels found = choose_models(files, [&](const std::string& file) { return read_model(folder / file).model; });
  for (InputModel& model : found.models) model.path = folder / model.path;
  return found;
}

std::vector<std::string> stems_in(const fs::path& folder, const std::string& ending) {
  std::vector<std::string> stems;
  for (const std::string& name : names_in(folder, false)) {
    if (name.ends_with(ending)) stems.push_back(name.substr(0, name.size() - ending.size()));
  }
  std::ranges::sort(stems);
  return stems;
}

std::vector<std::string> folders_in(const fs::path& folder) { return names_in(folder, true); }

std::vector<std::string> stems_below(const fs::path& folder, const std::string& ending) {
  std::vector<std::string> stems;
  for (const std::string& part : names_in(folder, true)) {
    for (const std::string& stem : stems_in(folder / part, ending)) stems.push_back(formatted("{}/{}", part, stem));
  }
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
    FoundModels found = find_models(input);
    if (found.models.empty()) fail_without_models(input, found.notes);
    paths.kind = found.kind;
    paths.models = std::move(found.models);
    warnings.insert(warnings.end(), found.notes.begin(), found.notes.end());
  } else {
    paths.input_root = input.parent_path();
    paths.models = {{model_name(input), input}};
  }

  paths.output_root = output.empty() ? paths.input_root : output;
  paths.models_folder = paths.kind == FolderKind::kRepository ? paths.output_root / "onnx" : paths.output_root;
  if (!output.empty() && !fs::is_directory(output, error) &&
      (fs::exists(output, error) || output.extension() == ".onnx")) {
    fail_usage(formatted("{}: the output must be a folder, not a file", printable_path(output)),
               formatted("files in it are named after the input, such as {}",
                         quote(variant_file_name(paths.models.front().name, Mode::kQ8))));
  }
  return paths;
}

}  // namespace onnxq
