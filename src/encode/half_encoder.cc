#include <memory>
#include <vector>

#include "encode/encoder.h"
#include "encode/encoder_cache.h"
#include "encode/stored_values.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

class HalfEncoder final : public Encoder {
 public:
  HalfEncoder(const TensorPtr& source, const HalfSpec& spec) : Encoder(source, 0), spec_(spec) {}

  const HalfSpec& spec() const { return spec_; }
  Layout layout() const override { return {}; }

  bool suits(const Extremes& extremes) const override {
    return spec_.may_clamp || suits_result(extremes, ElementType::kHalf);
  }

  void encode(const Tile& tile, const Findings& /*findings*/, const Outputs& outputs, Scratch& scratch) const override {
    outputs.write_floats(0, tile.matrix.columns, tile.region, tile.values, ElementType::kHalf, scratch, spec_);
  }

 private:
  HalfSpec spec_;
};

TensorPtr stored_halves(const Tensor& source, const HalfSpec& spec) {
  const std::vector<float> values = read_floats(source);
  std::vector<std::uint16_t> halves(values.size());
  kernels::round_to_halves(values, halves, spec.least, spec.greatest);
  return make_tensor(ElementType::kHalf, source.dims, std::as_bytes(std::span(halves)));
}

}  // namespace

TensorPtr Encoders::half(const TensorPtr& source, const HalfSpec& spec) {
  require(source->bytes != nullptr, "a stored tensor");
  const TensorPtr halves = cache_->get(*source, spec, [&] {
    if (source->bytes->in_memory() != nullptr || source->elements() == 0) return stored_halves(*source, spec);
    const auto encoder = std::make_shared<HalfEncoder>(source, spec);
    return reshaped(lazy_tensor(encoder, 0, ElementType::kHalf, {encoder->matrix().size()}), source->dims);
  });
  return reshaped(halves, source->dims);
}

TensorPtr Encoders::turned(const TensorPtr& matrix) {
  if (matrix->bytes) return transposed(matrix, matrix->dims.front());
  const auto* halves = dynamic_cast<const HalfEncoder*>(matrix->encoder.get());
  return halves != nullptr ? transposed_half(halves->source(), matrix->dims.front(), halves->spec()) : nullptr;
}

}  // namespace onnxq
