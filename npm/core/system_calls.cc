// The system calls that src/platform/posix and std::filesystem make, served by the host's FileSystem. Emscripten's own
// file systems are chosen when linking, and this way one module serves Node and browsers.
//
// The host reports a failure as a negative errno value. Paths are never relative to a descriptor.
#include <dirent.h>
#include <emscripten/em_js.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <wasi/api.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "host.h"

// clang-format off
EM_JS(int, transfer_bytes, (bool is_write, int descriptor, const void* bytes, std::size_t size, double offset), {
  const start = bytes >>> 0;
  return Module.transfer(is_write, descriptor, new Uint8Array(wasmMemory.buffer, start, size), offset);
});
// clang-format on

namespace {

using onnxq::ask_host;
using onnxq::Json;

// A folder's descriptor is this file's own, and above any of the host's.
struct OpenFolder {
  std::string path;
  std::vector<std::string> names;  // Those that are still to be read.
  bool is_listed = false;
  bool is_locked = false;
};
std::map<int, OpenFolder> folders;
int next_folder = 1 << 30;

template <typename T>
T* pointer(std::intptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr): how the C library passes them.
}

std::string text(std::intptr_t address) { return pointer<const char>(address); }

int number(const Json& reply) { return reply.is_number() ? reply.get<int>() : 0; }

int fill_status(const Json& reply, struct stat& status) {
  if (reply.is_number()) return number(reply);
  const auto wide = [&](const char* key) { return std::strtoull(reply.at(key).get<std::string>().c_str(), {}, 10); };
  const std::map<std::string, mode_t> kinds = {
      {"file", S_IFREG}, {"folder", S_IFDIR}, {"link", S_IFLNK}, {"other", S_IFIFO}};
  status = {};
  status.st_mode = kinds.at(reply.at("kind").get<std::string>()) | S_IRWXU;
  status.st_size = reply.at("size").get<off_t>();
  status.st_nlink = reply.at("links").get<nlink_t>();
  status.st_dev = static_cast<dev_t>(wide("device") ^ (wide("device") >> 32U));
  status.st_ino = wide("inode");
  const std::uint64_t modified = wide("modifiedNs");
  status.st_mtim = {static_cast<time_t>(modified / 1'000'000'000), static_cast<long>(modified % 1'000'000'000)};
  return 0;
}

// Returns the length, without the terminator.
int fill_text(const Json& reply, char* out, std::size_t size) {
  if (reply.is_number()) return number(reply);
  const auto value = reply.get<std::string>();
  if (value.size() >= size) return -ENAMETOOLONG;
  std::memcpy(out, value.c_str(), value.size() + 1);
  return static_cast<int>(value.size());
}

// The C library passes one range, and its callers go on after a short transfer.
__wasi_errno_t transfer(bool is_write, __wasi_fd_t descriptor, const void* bytes, std::size_t size,
                        __wasi_filesize_t offset, __wasi_size_t* done) {
  const int count = transfer_bytes(is_write, static_cast<int>(descriptor), bytes, std::min<std::size_t>(size, 1 << 30),
                                   static_cast<double>(offset));
  *done = std::max(count, 0);
  return static_cast<__wasi_errno_t>(std::max(-count, 0));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the C library's names.
extern "C" {

int __syscall_stat64(std::intptr_t path, std::intptr_t status) {
  return fill_status(ask_host("status", {text(path)}), *pointer<struct stat>(status));
}

int __syscall_lstat64(std::intptr_t path, std::intptr_t status) {
  return fill_status(ask_host("linkStatus", {text(path)}), *pointer<struct stat>(status));
}

int __syscall_fstat64(int descriptor, std::intptr_t status) {
  const auto folder = folders.find(descriptor);
  const Json subject = folder == folders.end() ? Json(descriptor) : Json(folder->second.path);
  return fill_status(ask_host("status", Json::array({subject})), *pointer<struct stat>(status));
}

int __syscall_openat(int /*folder*/, std::intptr_t path, int flags, ...) {
  if ((flags & O_DIRECTORY) == 0) return number(ask_host((flags & O_CREAT) != 0 ? "create" : "open", {text(path)}));
  struct stat status = {};
  if (const int failure = fill_status(ask_host("status", {text(path)}), status); failure != 0) return failure;
  if (!S_ISDIR(status.st_mode)) return -ENOTDIR;
  folders[next_folder] = {.path = text(path)};
  return next_folder++;
}

__wasi_errno_t __wasi_fd_close(__wasi_fd_t descriptor) {
  const auto folder = folders.extract(static_cast<int>(descriptor));
  if (folder.empty()) return static_cast<__wasi_errno_t>(-number(ask_host("close", {descriptor})));
  if (folder.mapped().is_locked) ask_host("unlock", {folder.mapped().path});
  return 0;
}

__wasi_errno_t __wasi_fd_pread(__wasi_fd_t descriptor, const __wasi_iovec_t* range, std::size_t /*ranges*/,
                               __wasi_filesize_t offset, __wasi_size_t* done) {
  return transfer(false, descriptor, range->buf, range->buf_len, offset, done);
}

__wasi_errno_t __wasi_fd_pwrite(__wasi_fd_t descriptor, const __wasi_ciovec_t* range, std::size_t /*ranges*/,
                                __wasi_filesize_t offset, __wasi_size_t* done) {
  return transfer(true, descriptor, range->buf, range->buf_len, offset, done);
}

int __syscall_ftruncate64(int descriptor, off_t size) { return number(ask_host("resize", {descriptor, size})); }

// One entry at a time.
int __syscall_getdents64(int descriptor, std::intptr_t entries, std::size_t /*size*/) {
  OpenFolder& folder = folders.at(descriptor);
  if (!folder.is_listed) {
    const Json names = ask_host("list", {folder.path});
    if (names.is_number()) return number(names);
    folder.names = names.get<std::vector<std::string>>();
    folder.is_listed = true;
  }
  dirent entry = {.d_reclen = sizeof(dirent), .d_type = DT_UNKNOWN};
  // Only Windows has longer names, and onnxq looks for none of them.
  std::erase_if(folder.names, [](const std::string& name) { return name.size() > NAME_MAX; });
  if (folder.names.empty()) return 0;
  folder.names.back().copy(entry.d_name, NAME_MAX);
  folder.names.pop_back();
  *pointer<dirent>(entries) = entry;
  return sizeof entry;
}

int __syscall_mkdirat(int /*folder*/, std::intptr_t path, int /*mode*/) {
  return number(ask_host("makeFolder", {text(path)}));
}

int __syscall_rmdir(std::intptr_t path) { return number(ask_host("removeFolder", {text(path)})); }

int __syscall_unlinkat(int /*folder*/, std::intptr_t path, int flags) {
  return (flags & AT_REMOVEDIR) != 0 ? __syscall_rmdir(path) : number(ask_host("removeFile", {text(path)}));
}

int __syscall_renameat(int /*from_folder*/, std::intptr_t from, int /*to_folder*/, std::intptr_t to) {
  return number(ask_host("rename", {text(from), text(to)}));
}

int __syscall_linkat(int /*from_folder*/, std::intptr_t from, int /*to_folder*/, std::intptr_t to, int /*flags*/) {
  return number(ask_host("link", {text(from), text(to)}));
}

int __syscall_readlinkat(int /*folder*/, std::intptr_t path, std::intptr_t out, std::size_t size) {
  return fill_text(ask_host("readLink", {text(path)}), pointer<char>(out), size);
}

int __syscall_getcwd(std::intptr_t out, std::size_t size) {
  const int length = fill_text(ask_host("realPath", {"."}), pointer<char>(out), size);
  return length < 0 ? length : length + 1;
}

// The host knows better than a walk through links, as only it understands the drives of Windows.
char* realpath(const char* path, char* out) {
  std::string real(PATH_MAX, '\0');
  if (const int length = fill_text(ask_host("realPath", {path}), real.data(), real.size()); length < 0) {
    errno = -length;
    return nullptr;
  }
  return out == nullptr ? strdup(real.c_str()) : std::strcpy(out, real.c_str());
}

// Only as FolderLock calls it: on a folder, exclusively, and without waiting.
int flock(int descriptor, int /*operation*/) {
  OpenFolder& folder = folders.at(descriptor);
  const int result = number(ask_host("lock", {folder.path}));
  folder.is_locked = result == 0;
  errno = -result;
  return folder.is_locked ? 0 : -1;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
