#include <memory>
#include <optional>

#include "encode/encoder.h"
#include "encode/encoder_cache.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

struct TransposeSpec {
  std::int64_t rows = 1;
  std::optional<HalfSpec> half;
  bool operator==(const TransposeSpec&) const = default;
};

class TransposeEncoder final : public Encoder {
 public:
  TransposeEncoder(const TensorPtr& source, const TransposeSpec& spec) : Encoder(source, spec.rows), half_(spec.half) {}

  ElementType type() const { return half_ ? ElementType::kHalf : source()->type; }

  Layout layout() const override { return {.by_rows = false}; }
  bool suits(const Extremes& extremes) const override {
    return !half_ || half_->may_clamp || suits_result(extremes, ElementType::kHalf);
  }

  void encode(const Tile& tile, const Findings& /*findings*/, const Outputs& outputs, Scratch& scratch) const override {
    const auto [rows, columns] = tile.region;
    const auto values = scratch.take<float>(tile.values.size());
    kernels::transpose(tile.values, rows.size, columns.size, columns.size, values);
    outputs.write_floats(0, tile.matrix.rows, tile.region.transposed(), values, type(), scratch,
                         half_.value_or(HalfSpec()));
  }

 private:
  std::optional<HalfSpec> half_;
};

TensorPtr transpose_of(const TensorPtr& source, const TransposeSpec& spec) {
  const auto encoder = std::make_shared<TransposeEncoder>(source, spec);
  return lazy_tensor(encoder, 0, encoder->type(), {encoder->matrix().columns, encoder->matrix().rows});
}

}  // namespace

TensorPtr Encoders::transposed(const TensorPtr& source, std::int64_t rows) {
  const TransposeSpec spec{rows, std::nullopt};
  return cache_->get(*source, spec, [&] { return transpose_of(source, spec); });
}

TensorPtr Encoders::transposed_half(const TensorPtr& source, std::int64_t rows, const HalfSpec& spec) {
  const TransposeSpec both{rows, spec};
  return cache_->get(*source, both, [&] { return transpose_of(source, both); });
}

}  // namespace onnxq
