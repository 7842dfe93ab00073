#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "platform/file.h"
#include "platform/folder_lock.h"

namespace onnxq {

FolderLock::FolderLock(const std::filesystem::path& folder, Workers& workers) {
  while (!try_lock(folder)) {
    workers.checkpoint();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

FolderLock::~FolderLock() {
  for (const std::filesystem::path& folder : created_) ::rmdir(folder.c_str());
  ::close(descriptor_);
}

bool FolderLock::try_lock(const std::filesystem::path& folder) {
  std::error_code error;
  created_.clear();
  for (auto missing = folder; missing.has_relative_path() && !exists(missing, error); missing = missing.parent_path()) {
    created_.push_back(missing);
  }
  create_directories(folder, error);
  if (error) fail_io(folder, "create the folder", error.value());

  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0 && errno == ENOENT) return false;
  if (descriptor_ < 0) fail_io(folder, "open the folder", errno);

  // Some network file systems have no locks; there a run goes ahead without one.
  const bool held_by_another = ::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && (errno == EWOULDBLOCK || errno == EINTR);
  // A run that failed may have removed the folder since it was opened here.
  struct stat status = {};
  if (!held_by_another && ::fstat(descriptor_, &status) == 0 && status.st_nlink > 0) return true;
  ::close(descriptor_);
  return false;
}

}  // namespace onnxq
