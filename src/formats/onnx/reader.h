#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/named_source.h"
#include "graph/graph.h"
#include "io/data_files.h"

namespace onnxq {

struct LoadedModel {
  ModelGraph model;
  std::vector<NamedSourcePtr> files;  // The model's own file, then its data files.

  const std::filesystem::path& path() const { return files.front()->path(); }
  std::uint64_t total_bytes() const;
};

// Parses and checks the graph. Tensors stay in their files. Throws an Error that names the file and the cause.
LoadedModel read_model(const std::filesystem::path& path, const FetchDataFile& fetch = {});
// The same from any source, with `data_files` by their locations. `name` stands for its path.
LoadedModel read_model(SourcePtr source, const std::string& name, const std::map<std::string, SourcePtr>& data_files);

}  // namespace onnxq
