#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "platform/file.h"

namespace onnxq {
namespace {

std::int64_t modified_ns(const struct stat& status) {
#ifdef __APPLE__
  const timespec time = status.st_mtimespec;
#else
  const timespec time = status.st_mtim;
#endif
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U +
                                   static_cast<std::uint64_t>(time.tv_nsec));
}

// Returns an errno value. Reserved space is also faster to fill than space that is allocated write by write.
int reserve(int descriptor, std::uint64_t size) {
#ifdef __linux__
  int result = 0;
  do {
    result = size == 0 || ::fallocate(descriptor, 0, 0, static_cast<off_t>(size)) == 0 ? 0 : errno;
  } while (result == EINTR);
  if (result != EOPNOTSUPP && result != ENOSYS && result != EINVAL) return result;
#endif
  return ::ftruncate(descriptor, static_cast<off_t>(size)) == 0 ? 0 : errno;
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_io(path_, "open", errno);
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail_irregular();
  }
  size_ = static_cast<std::uint64_t>(status.st_size);
  id_ = {static_cast<std::uint64_t>(status.st_dev), status.st_ino};
  hard_links_ = status.st_nlink;
  modified_ns_ = modified_ns(status);
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_io(path_, "read", errno);
    if (count == 0) fail_changed("shrank");
    offset += static_cast<std::uint64_t>(count);
    out = out.subspan(static_cast<std::size_t>(count));
  }
}

void InputFile::check_unchanged() const {
  struct stat status = {};
  if (::fstat(descriptor_, &status) != 0) fail_io(path_, "read", errno);
  if (std::cmp_less(status.st_size, size_)) fail_changed("shrank");
  if (std::cmp_greater(status.st_size, size_) || modified_ns(status) != modified_ns_) fail_changed("changed");
}

// O_EXCL also refuses to write through a link that someone has put under this name.
OutputFile::OutputFile(const std::filesystem::path& path, std::uint64_t size, std::filesystem::path shown_as)
    : shown_as_(std::move(shown_as)), descriptor_(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_io(shown_as_, "create", errno);
  if (const int code = reserve(descriptor_, size); code != 0) {
    ::close(descriptor_);
    fail_io(shown_as_, formatted("write {}", human_bytes(size)), code);
  }
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void OutputFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_io(shown_as_, "write", count < 0 ? errno : ENOSPC);
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void OutputFile::close() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) {
    fail_io(shown_as_, "write", errno);
  }
}

void check_replaceable(const std::filesystem::path& /*path*/) {}

void move_over(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  if (error) fail_io(to, "replace", error.value());
}

}  // namespace onnxq
