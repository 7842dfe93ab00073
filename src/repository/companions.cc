#include "repository/companions.h"

#include <string>

#include "io/data_files.h"
#include "repository/output_folders.h"

namespace onnxq {

namespace fs = std::filesystem;

std::vector<fs::path> missing_companions(const RunPaths& paths) {
  std::vector<fs::path> missing;
  if (paths.kind == FolderKind::kPlain) return missing;
  for (const std::string ending : {".json", ".txt", ".model", ".spm", ".jinja", ".tiktoken"}) {
    std::vector<std::string> stems = stems_in(paths.input_root, ending);
    if (paths.kind == FolderKind::kPipeline) {
      for (const std::string& stem : stems_below(paths.input_root, ending)) stems.push_back(stem);
    }
    for (const std::string& stem : stems) {
      // These describe files that stay behind: variants, and the shards of a checkpoint.
      if (stem.find("quantize_config") != std::string::npos || stem.ends_with(".index")) continue;
      const fs::path file = paths.input_root / (stem + ending);
      if (folder_identity(file.parent_path()) == folder_identity(paths.output_root)) continue;
      const bool is_own = fs::is_regular_file(file) && belongs_to_folder(file, paths.input_root);
      if (is_own && !fs::exists(paths.output_root / (stem + ending))) missing.emplace_back(stem + ending);
    }
  }
  return missing;
}

}  // namespace onnxq
