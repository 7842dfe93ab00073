#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace onnxq {

// Bytes that do not change, read piece by piece as they are needed. Derive from it to read from a place of your own.
class Source {
 public:
  Source() = default;
  virtual ~Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;

  virtual std::uint64_t size() const = 0;
  // Fills `out` from a range within size(), or throws. Called from several threads at once.
  virtual void read(std::uint64_t offset, std::span<std::byte> out) const = 0;
};

using SourcePtr = std::shared_ptr<const Source>;

SourcePtr file_source(const std::filesystem::path& path);
SourcePtr memory_source(std::string bytes);

}  // namespace onnxq
