// A repository's config.json. Transformers.js does not look inside a model for its data files: it takes their number
// from `transformers.js_config.use_external_data_format` there.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace onnxq {

struct DataFileCount {
  std::string model;  // "model"
  std::string file;   // "model_q4.onnx"
  std::size_t count = 0;
};

// The text of config.json with the counts recorded and all else kept, or nothing if it gives those counts already.
// `models` names all of the repository's float models, which keep any count that it gave for all files at once.
std::optional<std::string> record_data_files(std::string_view bytes, const std::filesystem::path& file,
                                             std::span<const DataFileCount> counts,
                                             std::span<const std::string> models);

}  // namespace onnxq
