#include "encode/written.h"

#include "platform/file.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <stdexcept>
#include <string>

namespace onnxq::reference {
namespace {

class CountedBytes final : public Bytes {
 public:
  explicit CountedBytes(Octets bytes) : bytes_(std::move(bytes)) {}
  std::uint64_t size() const override { return bytes_.size(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > bytes_.size()) throw std::out_of_range("a read past the end of the source");
    std::memcpy(out.data(), bytes_.data() + offset, out.size());
    const std::scoped_lock lock(mutex_);
    reads_ = {reads_.bytes + out.size(), std::max<std::uint64_t>(reads_.longest, out.size())};
  }

  Reads reads() const { return reads_; }

 private:
  Octets bytes_;
  mutable std::mutex mutex_;
  mutable Reads reads_;
};

}  // namespace

TensorPtr source_of(const Floats& values, Dims dims, ElementType type) {
  auto tensor = std::make_shared<Tensor>();
  tensor->type = type;
  tensor->dims = std::move(dims);
  tensor->bytes =
      std::make_shared<CountedBytes>(type == ElementType::kHalf ? bytes_of(to_halves(values)) : bytes_of(values));
  return tensor;
}

Reads reads_of(const Tensor& source) { return dynamic_cast<const CountedBytes&>(*source.bytes).reads(); }

Written written(const std::vector<TensorPtr>& tensors, std::uint64_t memory, unsigned threads) {
  constexpr std::uint64_t kGap = 3;
  const Octets guard(kGap, 0xA5);
  const std::filesystem::path path = testing::TempDir() + "onnxq-encoded-" + std::to_string(getpid());
  std::uint64_t size = 0;
  std::vector<Placement> placements;
  for (const TensorPtr& tensor : tensors) {
    placements.push_back({tensor->bytes, tensor->encoder, tensor->part, nullptr, size});
    size += tensor->byte_size() + kGap;
  }
  OutputFile file(path, size, path);
  const InputFile input(path);
  std::filesystem::remove(path);
  const Octets filler(size, guard.front());
  file.write(0, std::as_bytes(std::span(filler)));
  for (Placement& placement : placements) placement.file = &file;

  Workers workers(threads, kAmpleMemory);
  Written result{{}, write_tensors(placements, workers, memory)};
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    Octets bytes(tensors[i]->byte_size() + kGap);
    input.read(placements[i].offset, std::as_writable_bytes(std::span(bytes)));
    EXPECT_EQ(Octets(bytes.end() - kGap, bytes.end()), guard) << "after tensor " << i;
    bytes.resize(bytes.size() - kGap);
    result.tensors.push_back(std::move(bytes));
  }
  return result;
}

Floats floats_in(const Octets& bytes) {
  Floats values(bytes.size() / sizeof(float));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

}  // namespace onnxq::reference
