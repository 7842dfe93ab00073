#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "platform/file.h"

namespace onnxq {

// Opens the external data files of one model. The model names them and may come from anyone, so a location that would
// get a file from elsewhere read into the output is refused.
class DataFiles {
 public:
  explicit DataFiles(std::filesystem::path model) : model_(std::move(model)) {}

  // Each file is opened once.
  std::shared_ptr<const InputFile> open(const std::string& location);
  const std::vector<std::shared_ptr<const InputFile>>& opened() const { return opened_; }

 private:
  bool is_beside_model(const std::filesystem::path& location, const std::filesystem::path& real) const;

  std::filesystem::path model_;
  std::map<std::string, std::shared_ptr<const InputFile>> by_location_;
  std::map<FileId, std::shared_ptr<const InputFile>> by_id_;
  std::vector<std::shared_ptr<const InputFile>> opened_;
};

}  // namespace onnxq
