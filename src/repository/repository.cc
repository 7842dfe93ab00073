#include "repository/repository.h"

#include <algorithm>

#include "base/choices.h"
#include "base/error.h"
#include "formats/onnx/reader.h"
#include "options/modes.h"
#include "platform/file.h"
#include "repository/output_folders.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kLargestConfig = std::uint64_t{16} << 20;

bool is_present(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored);
}

// The file to correct, if there is one.
fs::path find_config(const RunPaths& paths) {
  if (paths.kind == FolderKind::kRepository) {
    // A new output folder starts from the input's file, without which Transformers.js could not load it.
    const fs::path own = paths.output_root / kRepositoryConfigName;
    return is_present(own) ? own : paths.input_root / kRepositoryConfigName;
  }
  const fs::path folder = folder_identity(paths.models_folder).parent_path();
  const bool is_in_repository = paths.kind == FolderKind::kPlain && folder.filename() == "onnx";
  return is_in_repository ? folder.parent_path() / kRepositoryConfigName : fs::path();
}

std::optional<CorrectedConfig> correct_file(const fs::path& file, const FolderFacts& facts) {
  return correct_config(is_present(file) ? read_small_file(file, kLargestConfig) : "{}", file, facts);
}

std::string text_of(CorrectedConfig corrected, std::vector<std::string>& warnings) {
  if (!corrected.dropped_dtypes.empty()) {
    warnings.push_back(formatted("{} no longer names {} as a default dtype, since the folder has no such variant",
                                 kRepositoryConfigName, joined(corrected.dropped_dtypes, " or ")));
  }
  return std::move(corrected.text);
}

std::optional<std::string> config_with(const std::vector<NewFile>& new_files, const RunPaths& paths, ElementType cache,
                                       std::vector<std::string>& warnings) {
  const bool is_repository = paths.kind == FolderKind::kRepository;
  const fs::path file = find_config(paths);
  if (!is_repository && !is_present(file)) return std::nullopt;

  FolderFacts facts = {.cache = cache, .stems = stems_in(paths.models_folder, ".onnx"), .is_complete = is_repository};
  facts.new_files = new_files;
  for (const NewFile& added : new_files) facts.stems.push_back(added.stem);

  std::optional<CorrectedConfig> corrected;
  try {
    corrected = correct_file(file, facts);
  } catch (const Error& error) {
    const bool has_data = std::ranges::any_of(facts.new_files, [](const NewFile& one) { return one.data_files > 0; });
    if (is_repository && has_data) throw;
    warnings.emplace_back(error.what());
  }
  if (!corrected) return std::nullopt;
  if (is_repository) return text_of(std::move(*corrected), warnings);
  warnings.push_back(
      formatted("{}: the new variants do not match its {}, so Transformers.js cannot run them; quantize the "
                "repository's own folder to correct it",
                printable_path(file), joined(corrected->keys, " and ")));
  return std::nullopt;
}

}  // namespace

std::optional<std::string> corrected_repository_config(const RunPaths& paths, std::span<const ModelReport> reports,
                                                       ElementType cache, std::vector<std::string>& warnings) {
  std::vector<NewFile> files;
  for (std::size_t index = 0; index < reports.size(); ++index) {
    for (const VariantReport& variant : reports[index].variants) {
      files.push_back({paths.models.at(index).name, std::string(mode_name(variant.mode)), variant.path.stem().string(),
                       variant.data_files.size(), variant.has_half_cache});
    }
  }
  return config_with(files, paths, cache, warnings);
}

std::optional<std::string> config_for_optimized_models(const RunPaths& paths, std::span<const OptimizedModel> reports,
                                                       ElementType cache, std::vector<std::string>& warnings) {
  std::vector<NewFile> files;
  for (const OptimizedModel& model : reports) {
    const std::string stem = model.path.stem().string();
    files.push_back({stem, "fp32", stem, model.data_files.size()});
  }
  return config_with(files, paths, cache, warnings);
}

std::optional<std::string> config_for_float_models(const fs::path& root, bool variants_follow,
                                                   std::vector<std::string>& warnings) {
  FolderFacts facts = {.stems = stems_in(root / "onnx", ".onnx"), .is_complete = !variants_follow};
  for (const std::string& stem : facts.stems) {
    const LoadedModel loaded = read_model(root / "onnx" / (stem + ".onnx"));
    facts.new_files.push_back({stem, "fp32", stem, loaded.files.size() - 1});
    if (facts.cache == ElementType::kUndefined) facts.cache = cache_type(loaded.model);
  }
  std::optional<CorrectedConfig> corrected = correct_file(root / kRepositoryConfigName, facts);
  if (!corrected) return std::nullopt;
  return text_of(std::move(*corrected), warnings);
}

}  // namespace onnxq
