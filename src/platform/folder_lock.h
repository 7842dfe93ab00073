#pragma once

#include <filesystem>
#include <vector>

#include "base/workers.h"

namespace onnxq {

// Creates a folder if need be and holds it against other runs. The system drops the lock of a process that dies.
// Folders that it created are removed again if they are still empty at the end.
class FolderLock {
 public:
  // The wait can be cancelled through `workers`.
  FolderLock(const std::filesystem::path& folder, Workers& workers);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  bool try_lock(const std::filesystem::path& folder);

  std::vector<std::filesystem::path> created_;  // Deepest first.
  int descriptor_ = -1;
};

}  // namespace onnxq
