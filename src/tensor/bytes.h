#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "onnxq/source.h"

namespace onnxq {

// Immutable bytes that usually stay on disk until they are asked for. Its address identifies a stored tensor.
class Bytes : public Source {
 public:
  // All the bytes if they are in memory, else null.
  virtual const std::string* in_memory() const { return nullptr; }
};

using BytesPtr = std::shared_ptr<const Bytes>;

BytesPtr memory_bytes(std::string bytes);
// A range of `source`, read when it is asked for.
BytesPtr source_bytes(SourcePtr source, std::uint64_t offset, std::uint64_t size);

}  // namespace onnxq
