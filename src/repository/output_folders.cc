#include "repository/output_folders.h"

#include <algorithm>
#include <map>

namespace onnxq {

namespace fs = std::filesystem;

fs::path folder_identity(const fs::path& folder) {
  const fs::path absolute = fs::absolute(folder / ".");
  std::error_code error;  // Opening the folder reports it better.
  const fs::path resolved = fs::weakly_canonical(absolute, error);
  return ((error ? absolute : resolved) / "").lexically_normal();
}

OutputFolders::OutputFolders(std::span<const fs::path> paths, Workers& workers) : by_index_(paths.size()) {
  std::map<fs::path, std::vector<std::size_t>> indices;
  for (std::size_t index = 0; index < paths.size(); ++index) indices[folder_identity(paths[index])].push_back(index);
  for (const auto& [identity, sharing] : indices) {
    auto locked = std::make_unique<Locked>();
    locked->folder = std::make_unique<OutputFolder>(paths[sharing.front()], workers);
    for (const std::size_t index : sharing) by_index_[index] = locked->folder.get();
    locked->before = std::move(last_);
    last_ = std::move(locked);
  }
}

void OutputFolders::publish(std::span<const fs::path> inputs) {
  std::vector<OutputFolder*> distinct;
  for (OutputFolder* folder : by_index_) {
    if (std::ranges::count(distinct, folder) == 0) distinct.push_back(folder);
  }
  for (OutputFolder* folder : distinct) {
    folder->close_staged();
    folder->check_spares(inputs);
    folder->check_not_in_use();
  }
  for (OutputFolder* folder : distinct) folder->commit();
}

}  // namespace onnxq
