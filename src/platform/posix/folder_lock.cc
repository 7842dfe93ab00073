#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "platform/file.h"
#include "platform/folder_lock.h"

namespace onnxq {

void FolderLock::remove_created_and_unlock() {
  for (const std::filesystem::path& folder : created_) ::rmdir(folder.c_str());
  ::close(descriptor_);
}

bool FolderLock::try_lock(const std::filesystem::path& folder) {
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
