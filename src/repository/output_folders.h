#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "io/output_folder.h"

namespace onnxq {

// One spelling for all the ways to name a folder, which need not exist yet.
std::filesystem::path folder_identity(const std::filesystem::path& folder);

// The folders that a run writes to, each locked once however it is spelled. All runs lock in the same order, so two
// of them never wait for each other.
class OutputFolders {
 public:
  OutputFolders(std::span<const std::filesystem::path> paths, Workers& workers);

  // The folder that paths[index] names.
  OutputFolder& operator[](std::size_t index) { return *by_index_.at(index); }

  // Publishes in the order of `paths`, unless that would replace or remove one of `inputs`.
  void publish(std::span<const std::filesystem::path> inputs);

 private:
  // A chain, so that a folder is released, and removed if it is new and unused, before the one that contains it.
  struct Locked {
    std::unique_ptr<Locked> before;
    std::unique_ptr<OutputFolder> folder;
  };

  std::unique_ptr<Locked> last_;
  std::vector<OutputFolder*> by_index_;
};

}  // namespace onnxq
