// Windows has no lock on a folder that still lets files be renamed in it. So the lock is a kernel object that is named
// after the folder, and that exists for as long as the one run holds it.
#include <windows.h>

#include <string>
#include <system_error>

#include "platform/folder_lock.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

std::wstring lock_name(const fs::path& folder) {
  std::error_code error;  // Some virtual drives cannot resolve a path.
  const fs::path real = fs::canonical(folder, error);
  return L"Global\\onnxq-" + std::to_wstring(fs::hash_value(error ? fs::absolute(folder) : real));
}

bool exists_for_another_user(const std::wstring& name) {
  if (GetLastError() != ERROR_ACCESS_DENIED) return false;
  // If a fresh name is allowed, the refusal was that of an object that exists.
  const HANDLE fresh =
      CreateEventW(nullptr, TRUE, FALSE, (name + L"-" + std::to_wstring(GetCurrentThreadId())).c_str());
  return fresh != nullptr && CloseHandle(fresh);
}

}  // namespace

void FolderLock::remove_created_and_unlock() {
  std::error_code ignored;
  for (const fs::path& folder : created_) fs::remove(folder, ignored);
  if (descriptor_ != kClosed) CloseHandle(descriptor_);
}

bool FolderLock::try_lock(const fs::path& folder) {
  const std::wstring name = lock_name(folder);
  SetLastError(0);
  descriptor_ = CreateEventW(nullptr, TRUE, FALSE, name.c_str());
  // Another user's lock can be seen and not opened. Where a sandbox forbids such objects, a run goes ahead without one.
  if (descriptor_ == kClosed) return !exists_for_another_user(name);
  const bool held_by_another = GetLastError() == ERROR_ALREADY_EXISTS;
  // A run that failed may have removed the folder since it was named here.
  if (std::error_code ignored; !held_by_another && fs::is_directory(folder, ignored) && lock_name(folder) == name)
    return true;
  CloseHandle(descriptor_);
  return false;
}

}  // namespace onnxq
