#include <algorithm>
#include <utility>

#include "onnxq/sink.h"

namespace onnxq {

struct MemorySink::Buffer final : Writer {
  explicit Buffer(const File& file) : name(file.name), content(file.size, '\0') {}

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(content)).subspan(offset, bytes.size()).begin());
  }

  std::string name;
  std::string content;
};

MemorySink::MemorySink() = default;
MemorySink::~MemorySink() = default;

std::vector<Sink::Writer*> MemorySink::create(std::span<const File> files) {
  std::vector<Writer*> writers;
  if (files.empty()) return writers;
  std::vector<std::unique_ptr<Buffer>>& buffers = pending_[files.front().name];
  buffers.clear();
  for (const File& file : files) writers.push_back(buffers.emplace_back(std::make_unique<Buffer>(file)).get());
  return writers;
}

void MemorySink::commit() {
  for (const auto& [first, buffers] : std::exchange(pending_, {})) {
    for (const std::string& replaced : std::exchange(committed_[first], {})) files_.erase(replaced);
    for (const auto& buffer : buffers) {
      committed_[first].push_back(buffer->name);
      files_[buffer->name] = std::move(buffer->content);
    }
  }
}

void MemorySink::discard() { pending_.clear(); }

}  // namespace onnxq
