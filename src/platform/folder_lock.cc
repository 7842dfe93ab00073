#include "platform/folder_lock.h"

#include <chrono>
#include <system_error>
#include <thread>

namespace onnxq {

FolderLock::FolderLock(const std::filesystem::path& folder, Workers& workers) {
  for (create(folder); !try_lock(folder); create(folder)) {
    workers.checkpoint();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

FolderLock::~FolderLock() { remove_created_and_unlock(); }

void FolderLock::create(const std::filesystem::path& folder) {
  std::error_code error;
  created_.clear();
  for (auto missing = folder; missing.has_relative_path() && !exists(missing, error); missing = missing.parent_path()) {
    created_.push_back(missing);
  }
  create_directories(folder, error);
  if (error) fail_io(folder, "create the folder", error.value());
}

}  // namespace onnxq
