#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "platform/file.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr std::size_t kLongestTransfer = std::size_t{1} << 30;

bool means_in_use(DWORD code) {
  return code == ERROR_SHARING_VIOLATION || code == ERROR_LOCK_VIOLATION || code == ERROR_USER_MAPPED_FILE;
}

// The errno value whose message and hint suit a Windows error, or 0.
int errno_for(DWORD code) {
  switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_NETPATH:
      return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
      return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case ERROR_DISK_QUOTA_EXCEEDED:
      return ENOSPC;
    case ERROR_FILE_TOO_LARGE:
      return EFBIG;
    case ERROR_FILE_EXISTS:
      return EEXIST;
    case ERROR_FILENAME_EXCED_RANGE:
      return ENAMETOOLONG;
    default:
      return 0;
  }
}

[[noreturn]] void fail_windows(const fs::path& path, std::string_view action, DWORD code) {
  if (const int number = errno_for(code); number != 0) fail_io(path, action, number);
  const std::string start = formatted("{}: cannot {}", printable_path(path), action);
  if (means_in_use(code)) {
    throw Error(Error::Kind::kIo, start + ": another program has the file open",
                "close whatever uses it, such as a server, a viewer or a notebook, then run onnxq again");
  }
  throw Error(Error::Kind::kIo, formatted("{}: Windows error {}", start, code),
              formatted("`net helpmsg {}` explains it", code));
}

// Virus scanners and indexers hold a new file for a moment, so a refusal counts only once it has lasted a second.
// Returns the error of the last `attempt`, or 0. Renaming over an open file is reported as denied access.
template <typename Attempt>
DWORD patiently(const Attempt& attempt) {
  for (DWORD pause_ms = 1; !attempt(); pause_ms *= 2) {
    const DWORD code = GetLastError();
    if (pause_ms > 1000 || (!means_in_use(code) && code != ERROR_ACCESS_DENIED)) return code;
    Sleep(pause_ms);
  }
  return 0;
}

HANDLE open_file(const fs::path& path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags) {
  const HANDLE file = CreateFileW(path.c_str(), access, sharing, nullptr, disposition, flags, nullptr);
  return file == INVALID_HANDLE_VALUE ? kClosed : file;
}

// Calls ReadFile or WriteFile at an offset, and returns its error or 0. The files are open for overlapped transfers,
// because Windows would otherwise let only one thread at a time use each.
template <typename Call, typename Byte>
DWORD transfer(Call call, HANDLE file, std::uint64_t offset, std::span<Byte> bytes, DWORD& count) {
  OVERLAPPED place = {};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  place.hEvent = CreateEventW(nullptr, TRUE, FALSE, nullptr);
  if (place.hEvent == nullptr) return GetLastError();
  const auto size = static_cast<DWORD>(std::min(bytes.size(), kLongestTransfer));
  const bool has_started = call(file, bytes.data(), size, nullptr, &place) || GetLastError() == ERROR_IO_PENDING;
  const DWORD code = has_started && GetOverlappedResult(file, &place, &count, TRUE) ? 0 : GetLastError();
  CloseHandle(place.hEvent);
  return code;
}

std::uint64_t joined_halves(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

std::uint64_t size_of(const BY_HANDLE_FILE_INFORMATION& status) {
  return joined_halves(status.nFileSizeHigh, status.nFileSizeLow);
}

std::int64_t modified_ns(const BY_HANDLE_FILE_INFORMATION& status) {
  const FILETIME time = status.ftLastWriteTime;
  return static_cast<std::int64_t>(joined_halves(time.dwHighDateTime, time.dwLowDateTime) * 100);
}

}  // namespace

// With backup semantics a folder opens too, and so gets its own message.
InputFile::InputFile(fs::path path)
    : path_(std::move(path)),
      descriptor_(
          open_file(path_, GENERIC_READ, kShareAll, OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS)) {
  if (descriptor_ == kClosed) fail_windows(path_, "open", GetLastError());
  BY_HANDLE_FILE_INFORMATION status = {};
  if (GetFileType(descriptor_) != FILE_TYPE_DISK || !GetFileInformationByHandle(descriptor_, &status) ||
      (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    CloseHandle(descriptor_);
    fail_irregular();
  }
  size_ = size_of(status);
  // The index alone is not unique on ReFS, nor on network drives that give every file the same.
  std::error_code error;
  const fs::path real = fs::canonical(path_, error);
  id_ = {fs::hash_value(error ? path_ : real), joined_halves(status.nFileIndexHigh, status.nFileIndexLow)};
  hard_links_ = status.nNumberOfLinks;
  modified_ns_ = modified_ns(status);
}

InputFile::~InputFile() { CloseHandle(descriptor_); }

void InputFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    DWORD count = 0;
    const DWORD code = transfer(ReadFile, descriptor_, offset, out, count);
    if (code != 0 && code != ERROR_HANDLE_EOF) fail_windows(path_, "read", code);
    if (count == 0) fail_changed("shrank");
    offset += count;
    out = out.subspan(count);
  }
}

void InputFile::check_unchanged() const {
  BY_HANDLE_FILE_INFORMATION status = {};
  if (!GetFileInformationByHandle(descriptor_, &status)) fail_windows(path_, "read", GetLastError());
  if (size_of(status) < size_) fail_changed("shrank");
  if (size_of(status) > size_ || modified_ns(status) != modified_ns_) fail_changed("changed");
}

// The second flag refuses to write through a link that someone has put under this name.
OutputFile::OutputFile(const fs::path& path, std::uint64_t size, fs::path shown_as)
    : shown_as_(std::move(shown_as)),
      descriptor_(
          open_file(path, GENERIC_WRITE, kShareAll, CREATE_NEW, FILE_FLAG_OVERLAPPED | FILE_FLAG_OPEN_REPARSE_POINT)) {
  if (descriptor_ == kClosed) fail_windows(shown_as_, "create", GetLastError());
  FILE_END_OF_FILE_INFO end = {};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  if (!SetFileInformationByHandle(descriptor_, FileEndOfFileInfo, &end, sizeof end)) {
    const DWORD code = GetLastError();
    CloseHandle(descriptor_);
    fail_windows(shown_as_, formatted("write {}", human_bytes(size)), code);
  }
}

OutputFile::~OutputFile() {
  if (descriptor_ != kClosed) CloseHandle(descriptor_);
}

void OutputFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    DWORD count = 0;
    const DWORD code = transfer(WriteFile, descriptor_, offset, bytes, count);
    if (code != 0 || count == 0) fail_windows(shown_as_, "write", code != 0 ? code : ERROR_DISK_FULL);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void OutputFile::close() {
  if (descriptor_ != kClosed && !CloseHandle(std::exchange(descriptor_, kClosed))) {
    fail_windows(shown_as_, "write", GetLastError());
  }
}

// Opening without sharing succeeds only if nobody else has the file open.
void check_replaceable(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) return;
  if ((attributes & FILE_ATTRIBUTE_READONLY) != 0) fail_io(path, "replace", EACCES);
  const DWORD code = patiently([&] {
    const HANDLE file =
        open_file(path, DELETE, 0, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_BACKUP_SEMANTICS);
    return file != kClosed && CloseHandle(file);
  });
  if (code != 0) fail_windows(path, "replace", code);
}

void move_over(const fs::path& from, const fs::path& to) {
  const DWORD code = patiently([&] { return MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING); });
  if (code == 0) return;
  check_replaceable(to);  // For its better message.
  fail_windows(to, "replace", code);
}

}  // namespace onnxq
