#pragma once

#include <filesystem>
#include <vector>

#include "base/workers.h"
#include "platform/file.h"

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
  void create(const std::filesystem::path& folder);
  // These are the system's part. A folder that has vanished cannot be locked.
  bool try_lock(const std::filesystem::path& folder);
  void remove_created_and_unlock();

  std::vector<std::filesystem::path> created_;  // Deepest first.
  Descriptor descriptor_ = kClosed;
};

}  // namespace onnxq
