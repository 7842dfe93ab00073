#include "repository/repository.h"

#include <algorithm>

#include "base/error.h"
#include "platform/file.h"
#include "repository/output_folders.h"
#include "repository/repository_config.h"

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
  if (paths.is_repository) {
    // A new output folder starts from the input's file, without which Transformers.js could not load it.
    const fs::path own = paths.output_root / kRepositoryConfigName;
    return is_present(own) ? own : paths.input_root / kRepositoryConfigName;
  }
  const fs::path folder = folder_identity(paths.models_folder).parent_path();
  return folder.filename() == "onnx" ? folder.parent_path() / kRepositoryConfigName : fs::path();
}

}  // namespace

std::optional<std::string> corrected_repository_config(const RunPaths& paths, std::span<const ModelReport> reports,
                                                       std::vector<std::string>& warnings) {
  const fs::path file = find_config(paths);
  if (!paths.is_repository && !is_present(file)) return std::nullopt;

  std::vector<DataFileCount> counts;
  std::vector<std::string> models;
  for (const ModelReport& report : reports) {
    models.push_back(paths.models.at(models.size()).name);
    for (const VariantReport& variant : report.variants) {
      counts.push_back({models.back(), variant.path.filename().string(), variant.data_files.size()});
    }
  }

  std::optional<std::string> text;
  try {
    text = record_data_files(is_present(file) ? read_small_file(file, kLargestConfig) : "{}", file, counts, models);
  } catch (const Error& error) {
    const bool has_data = std::ranges::any_of(counts, [](const DataFileCount& variant) { return variant.count > 0; });
    if (paths.is_repository && has_data) throw;
    warnings.emplace_back(error.what());
  }
  if (paths.is_repository || !text) return text;
  warnings.push_back(
      formatted("{}: use_external_data_format does not match the new variants' data files, so Transformers.js cannot "
                "load them; quantize the repository's own folder to correct it",
                printable_path(file)));
  return std::nullopt;
}

}  // namespace onnxq
