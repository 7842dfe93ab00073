// What tests of several modules need.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <string>

#include "onnxq/error.h"
#include "platform/file.h"

namespace onnxq {

// "MESSAGE / HINT" of the Error that `work` throws, which must be of `kind`, or "accepted".
template <typename Work>
std::string refusal_of(const Work& work, Error::Kind kind = Error::Kind::kInput) {
  try {
    work();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return std::string(error.what()) + " / " + error.hint();
  }
  return "accepted";
}

using Files = std::map<std::string, std::string>;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    do {
      path_ = testing::TempDir() + "onnxq-" + std::to_string(std::random_device()());
    } while (!std::filesystem::create_directory(path_));
  }
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }

  // Writes a file, and the folders that lead to it.
  std::filesystem::path put(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

  // The content of each file directly inside, by name.
  Files files() const {
    Files found;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      if (entry.is_directory()) continue;
      found[entry.path().filename().string()] = read_small_file(entry.path(), UINT32_MAX);
    }
    return found;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace onnxq
