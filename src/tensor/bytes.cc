#include "tensor/bytes.h"

#include <algorithm>
#include <utility>

#include "platform/file.h"

namespace onnxq {
namespace {

class MemoryBytes final : public Bytes {
 public:
  explicit MemoryBytes(std::string bytes) : bytes_(std::move(bytes)) {}
  std::uint64_t size() const override { return bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(offset, out.size()), out.begin());
  }
  const std::string* in_memory() const override { return &bytes_; }

 private:
  std::string bytes_;
};

class FileBytes final : public Bytes {
 public:
  FileBytes(std::shared_ptr<const InputFile> file, std::uint64_t offset, std::uint64_t size)
      : file_(std::move(file)), offset_(offset), size_(size) {}
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { file_->read(offset_ + offset, out); }

 private:
  std::shared_ptr<const InputFile> file_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

}  // namespace

BytesPtr memory_bytes(std::string bytes) { return std::make_shared<MemoryBytes>(std::move(bytes)); }

BytesPtr file_bytes(std::shared_ptr<const InputFile> file, std::uint64_t offset, std::uint64_t size) {
  return std::make_shared<FileBytes>(std::move(file), offset, size);
}

}  // namespace onnxq
