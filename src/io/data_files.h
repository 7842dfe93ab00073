#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "platform/file.h"

namespace onnxq {

// Whether `file`, which exists, is still the folder's own once its links are followed. Those of the Hugging Face cache
// count as staying.
bool belongs_to_folder(const std::filesystem::path& file, const std::filesystem::path& folder);

// Called with a data file's location before it is opened, for a caller that downloads files as they are needed.
using FetchDataFile = std::function<void(const std::string& location)>;

// Opens the external data files of one model. The model names them and may come from anyone, so a location that would
// get a file from elsewhere read into the output is refused.
class DataFiles {
 public:
  explicit DataFiles(std::filesystem::path model, FetchDataFile fetch = {})
      : model_(std::move(model)), fetch_(std::move(fetch)) {}

  // Each file is opened once.
  std::shared_ptr<const InputFile> open(const std::string& location);

 private:
  bool is_beside_model(const std::filesystem::path& location, const std::filesystem::path& real) const;

  std::filesystem::path model_;
  FetchDataFile fetch_;
  std::map<std::string, std::shared_ptr<const InputFile>> by_location_;
  std::map<FileId, std::shared_ptr<const InputFile>> by_id_;
};

}  // namespace onnxq
