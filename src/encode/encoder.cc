#include "encode/encoder.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <string>

#include "kernels/elements.h"

namespace onnxq {

kernels::Channels Tile::channels(Axis axis, const DepthVector& factors) const {
  const auto [channels, depth] = by_channel(axis);
  return {values, channels.size, depth.size, axis == Axis::kRows, steps_of(factors, depth)};
}

std::span<const float> steps_of(const DepthVector& vector, const Interval& depth) {
  return vector ? std::span(*vector).subspan(depth.first, depth.size) : std::span<const float>();
}

bool Outputs::wants(int part) const {
  return std::ranges::find(placements_, part, &Placement::part) != placements_.end();
}

void Outputs::write_region(int part, std::size_t element_size, std::uint64_t columns, const Region& region,
                           std::span<const std::byte> bytes) const {
  if (bytes.empty()) return;
  for (const Placement* placement : placements_) {
    if (placement->part != part) continue;
    for_each_run(region, columns, [&](std::uint64_t in_matrix, std::uint64_t in_region, std::uint64_t size) {
      placement->file->write(placement->offset + in_matrix * element_size,
                             bytes.subspan(in_region * element_size, size * element_size));
    });
  }
}

void Outputs::write_floats(int part, std::uint64_t columns, const Region& region, std::span<const float> values,
                           ElementType type, Scratch& scratch, const HalfSpec& rounding) const {
  if (!wants(part)) return;
  if (type == ElementType::kFloat) {
    write(part, columns, region, values);
    return;
  }
  const Scratch::Scope scope(scratch);
  const auto halves = scratch.take<std::uint16_t>(values.size());
  kernels::round_to_halves(values, halves, rounding.least, rounding.greatest);
  write(part, columns, region, halves);
}

Encoder::Encoder(TensorPtr source, std::int64_t rows) : source_(std::move(source)), takes_any_shape_(rows == 0) {
  const std::int64_t elements = source_->elements();
  require(source_->bytes && is_float_or_half(source_->type) && elements > 0, "a stored float tensor with elements");
  if (takes_any_shape_) rows = elements;
  require(rows > 0 && elements % rows == 0, "rows that divide the elements");
  matrix_ = {static_cast<std::uint64_t>(rows), static_cast<std::uint64_t>(elements / rows)};
}

bool Encoder::suits_result(const Extremes& extremes, ElementType result) const {
  if (extremes.has_nan || extremes.has_infinity) return false;
  return result != ElementType::kHalf || source_->type == ElementType::kHalf || suits_half(extremes.largest_finite);
}

TensorPtr lazy_tensor(std::shared_ptr<const Encoder> encoder, int part, ElementType type,
                      std::initializer_list<std::uint64_t> dims) {
  auto tensor = std::make_shared<Tensor>();
  tensor->type = type;
  for (const std::uint64_t dim : dims) tensor->dims.push_back(static_cast<std::int64_t>(dim));
  tensor->encoder = std::move(encoder);
  tensor->part = part;
  return tensor;
}

void require(bool condition, const char* what) {
  if (!condition) throw std::invalid_argument(std::string("an encoder needs ") + what);
}

void require_block_size(int block_size) {
  require(block_size >= 16 && block_size <= 256 && std::has_single_bit(static_cast<unsigned>(block_size)),
          "a block size that is a power of two from 16 to 256");
}

void require_depth(const DepthVector& vector, std::uint64_t depth) {
  require(!vector || vector->size() == depth, "one number for each step of the depth");
}

}  // namespace onnxq
