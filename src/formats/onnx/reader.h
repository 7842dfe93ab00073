#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "graph/graph.h"
#include "io/data_files.h"
#include "platform/file.h"

namespace onnxq {

struct LoadedModel {
  ModelGraph model;
  std::vector<std::shared_ptr<const InputFile>> files;  // The model's own file, then its data files.

  const std::filesystem::path& path() const { return files.front()->path(); }
  std::uint64_t total_bytes() const;
};

// Parses and checks the graph. Tensors stay in their files. Throws an Error that names the file and the cause.
LoadedModel read_model(const std::filesystem::path& path, const FetchDataFile& fetch = {});

}  // namespace onnxq
