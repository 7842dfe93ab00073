#include "formats/onnx/save.h"

#include <vector>

#include "io/output_folder.h"

namespace onnxq {

void save_model(const LoadedModel& loaded, const std::filesystem::path& path, std::uint64_t max_file_size,
                TensorStorage storage, Workers& workers) {
  OutputFolder folder(path.parent_path(), workers);
  std::vector<Placement> placements;
  Layout(loaded.model, path.filename().string(), max_file_size, storage).stage(folder, placements);
  write_tensors(placements, workers);
  for (const auto& file : loaded.files) {
    file->check_unchanged();
    folder.check_spares(file->path());
  }
  folder.commit();
}

}  // namespace onnxq
