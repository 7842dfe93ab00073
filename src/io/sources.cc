#include "io/sources.h"

#include <utility>

#include "platform/file.h"
#include "tensor/bytes.h"

namespace onnxq {
namespace {

class Renamed final : public NamedSource {
 public:
  Renamed(SourcePtr source, std::filesystem::path name)
      : source_(std::move(source)), name_(std::move(name)), size_(source_->size()) {}

  const std::filesystem::path& path() const override { return name_; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override { source_->read(offset, out); }

 private:
  SourcePtr source_;
  std::filesystem::path name_;
  std::uint64_t size_;
};

}  // namespace

SourcePtr file_source(const std::filesystem::path& path) { return std::make_shared<const InputFile>(path); }

SourcePtr memory_source(std::string bytes) { return memory_bytes(std::move(bytes)); }

NamedSourcePtr with_name(SourcePtr source, std::filesystem::path name) {
  if (auto named = std::dynamic_pointer_cast<const NamedSource>(source)) return named;
  return std::make_shared<const Renamed>(std::move(source), std::move(name));
}

}  // namespace onnxq
