#include <memory>

#include "encode/encoder.h"
#include "encode/encoder_cache.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

struct TransposeSpec {
  std::int64_t rows = 1;
  bool operator==(const TransposeSpec&) const = default;
};

class TransposeEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  Layout layout() const override { return {.by_rows = false}; }
  bool suits(const Extremes& /*extremes*/) const override { return true; }

  void encode(const Tile& tile, const Findings& /*findings*/, const Outputs& outputs, Scratch& scratch) const override {
    const auto [rows, columns] = tile.region;
    const auto values = scratch.take<float>(tile.values.size());
    kernels::transpose(tile.values, rows.size, columns.size, columns.size, values);
    outputs.write_floats(0, tile.matrix.rows, tile.region.transposed(), values, source()->type, scratch);
  }
};

}  // namespace

TensorPtr Encoders::transposed(const TensorPtr& source, std::int64_t rows) {
  return cache_->get(*source, TransposeSpec{rows}, [&] {
    const auto encoder = std::make_shared<TransposeEncoder>(source, rows);
    return lazy_tensor(encoder, 0, source->type, {encoder->matrix().columns, encoder->matrix().rows});
  });
}

}  // namespace onnxq
