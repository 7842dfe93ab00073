#include "tensor/bytes.h"

#include <algorithm>
#include <utility>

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

class SourceBytes final : public Bytes {
 public:
  SourceBytes(SourcePtr source, std::uint64_t offset, std::uint64_t size)
      : source_(std::move(source)), offset_(offset), size_(size) {}
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { source_->read(offset_ + offset, out); }

 private:
  SourcePtr source_;
  std::uint64_t offset_;
  std::uint64_t size_;
};

}  // namespace

BytesPtr memory_bytes(std::string bytes) { return std::make_shared<MemoryBytes>(std::move(bytes)); }

BytesPtr source_bytes(SourcePtr source, std::uint64_t offset, std::uint64_t size) {
  return std::make_shared<SourceBytes>(std::move(source), offset, size);
}

}  // namespace onnxq
