#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "encode/stored_values.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

class WidenedBytes final : public Bytes {
 public:
  WidenedBytes(BytesPtr source, ElementType type)
      : source_(std::move(source)),
        widen_(type == ElementType::kHalf ? kernels::widen_halves : kernels::widen_bfloats) {}

  std::uint64_t size() const override { return 2 * source_->size(); }

  // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): clearing the buffers would take as long as filling them.
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::array<std::uint16_t, kRead> narrow;
    std::array<float, kWidened> wide;
    while (!out.empty()) {
      std::size_t skipped = offset % sizeof(float);
      auto rest = std::span(narrow).first(std::min(kRead, ceil_div(skipped + out.size(), sizeof(float))));
      source_->read(offset / sizeof(float) * sizeof(std::uint16_t), std::as_writable_bytes(rest));
      while (!rest.empty()) {
        const std::size_t count = std::min(kWidened, rest.size());
        widen_(rest.first(count), std::span(wide).first(count));
        const std::size_t taken = std::min(out.size(), count * sizeof(float) - skipped);
        std::memcpy(out.data(), std::as_bytes(std::span(wide)).data() + std::exchange(skipped, 0), taken);
        offset += taken;
        out = out.subspan(taken);
        rest = rest.subspan(count);
      }
    }
  }
  // NOLINTEND(cppcoreguidelines-pro-type-member-init)

 private:
  // In elements: enough to be worth a read, and few enough for the first cache.
  static constexpr std::size_t kRead = 16384;
  static constexpr std::size_t kWidened = 2048;

  BytesPtr source_;
  void (*widen_)(std::span<const std::uint16_t>, std::span<float>);
};

}  // namespace

TensorPtr widened(const TensorPtr& tensor) {
  if (tensor->type == ElementType::kFloat) return tensor;
  return std::make_shared<Tensor>(Tensor{.name = tensor->name,
                                         .type = ElementType::kFloat,
                                         .dims = tensor->dims,
                                         .bytes = std::make_shared<WidenedBytes>(tensor->bytes, tensor->type)});
}

}  // namespace onnxq
