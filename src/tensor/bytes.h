#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace onnxq {

class InputFile;

// Immutable bytes that usually stay on disk until they are asked for. Its address identifies a stored tensor.
class Bytes {
 public:
  Bytes() = default;
  virtual ~Bytes() = default;
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;

  virtual std::uint64_t size() const = 0;
  // Fills `out` from a range within size(). Safe to call concurrently.
  virtual void read(std::uint64_t offset, std::span<std::byte> out) const = 0;
  // All the bytes if they are in memory, else null.
  virtual const std::string* in_memory() const { return nullptr; }
};

using BytesPtr = std::shared_ptr<const Bytes>;

BytesPtr memory_bytes(std::string bytes);
BytesPtr file_bytes(std::shared_ptr<const InputFile> file, std::uint64_t offset, std::uint64_t size);

}  // namespace onnxq
