#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "base/named_source.h"
#include "onnxq/sink.h"

namespace onnxq {

#ifdef _WIN32
using Descriptor = void*;  // A HANDLE.
inline constexpr Descriptor kClosed = nullptr;
#else
using Descriptor = int;
inline constexpr Descriptor kClosed = -1;
#endif

// Equal for two paths that lead to the same file, provided that it has no hard links.
struct FileId {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  auto operator<=>(const FileId&) const = default;
};

// A regular file open for reading. It is read and not mapped, so one that shrinks gives an Error and not a signal.
class InputFile final : public NamedSource {
 public:
  explicit InputFile(std::filesystem::path path);
  ~InputFile() override;
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::filesystem::path& path() const override { return path_; }
  std::uint64_t size() const override { return size_; }
  FileId id() const { return id_; }
  std::uint64_t hard_links() const { return hard_links_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override;
  void check_unchanged() const override;

 private:
  [[noreturn]] void fail_changed(std::string_view how) const;
  [[noreturn]] void fail_irregular() const;

  std::filesystem::path path_;
  Descriptor descriptor_ = kClosed;
  std::uint64_t size_ = 0;
  FileId id_;
  std::uint64_t hard_links_ = 0;
  std::int64_t modified_ns_ = 0;
};

// The whole of a small file. Throws if it is larger than `limit`.
std::string read_small_file(const std::filesystem::path& path, std::uint64_t limit);

// A new file of a known size. Creating it reserves the space, so that a full disk shows before the work starts.
class OutputFile final : public Sink::Writer {
 public:
  // `shown_as` is the path that messages give.
  OutputFile(const std::filesystem::path& path, std::uint64_t size, std::filesystem::path shown_as);
  ~OutputFile() override;
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override;
  // Throws if the system reports a failed write only now.
  void close();

 private:
  std::filesystem::path shown_as_;
  Descriptor descriptor_ = kClosed;
};

// Throws if a file is there that cannot be replaced or removed now. On Windows, that is one that any program has open.
void check_replaceable(const std::filesystem::path& path);
// Renames in one step, in place of any file of that name.
void move_over(const std::filesystem::path& from, const std::filesystem::path& to);

// Throws "PATH: cannot ACTION: REASON", with a hint that suits the errno value `code`.
[[noreturn]] void fail_io(const std::filesystem::path& path, std::string_view action, int code);

}  // namespace onnxq
