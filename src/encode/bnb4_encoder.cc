// The channels are laid end to end and then cut into blocks. Unless the block size divides the depth, blocks therefore
// cross channels and tiles: a tile then encodes the blocks that start in it, and reads their remainder itself.
#include <algorithm>
#include <memory>

#include "encode/encoder.h"
#include "encode/encoder_cache.h"
#include "kernels/bnb4.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

constexpr int kCodes = 0;
constexpr int kAbsmax = 1;
constexpr std::uint64_t kCodesPerWord = 8;

class Bnb4Encoder final : public Encoder {
 public:
  Bnb4Encoder(const TensorPtr& source, const Bnb4Spec& spec)
      : Encoder(source, spec.rows),
        spec_(spec),
        shape_(oriented(matrix(), spec.channels)),
        block_(static_cast<std::uint64_t>(spec.block_size)) {
    require(is_float_or_half(spec.scale_type), "scales of float32 or float16");
    require_block_size(spec.block_size);
    require_depth(spec.factors, shape_.columns);
    require(!spec.factors || shape_.columns % block_ == 0, "whole blocks in each channel to apply factors");
  }

  Layout layout() const override { return {oriented({1, block_}, spec_.channels), spec_.channels == Axis::kRows}; }

  bool suits(const Extremes& extremes) const override { return suits_result(extremes, spec_.scale_type); }

  void encode(const Tile& tile, const Findings& /*findings*/, const Outputs& outputs, Scratch& scratch) const override {
    if (shape_.columns % block_ != 0) {
      encode_crossing(tile, outputs, scratch);
      return;
    }
    const auto [channels, depth] = tile.by_channel(spec_.channels);
    const auto codes = scratch.take<std::uint32_t>(tile.values.size() / kCodesPerWord);
    const auto absmax = scratch.take<float>(tile.values.size() / block_);
    kernels::encode_bnb4(tile.channels(spec_.channels, spec_.factors), block_, spec_.normal_float, codes, absmax);
    outputs.write(kCodes, shape_.columns / kCodesPerWord,
                  {channels, {depth.first / kCodesPerWord, depth.size / kCodesPerWord}}, codes);
    outputs.write_floats(kAbsmax, shape_.columns / block_, {channels, {depth.first / block_, depth.size / block_}},
                         absmax, spec_.scale_type, scratch);
  }

 private:
  void encode_crossing(const Tile& tile, const Outputs& outputs, Scratch& scratch) const {
    const Region region = tile.by_channel(spec_.channels);
    const auto [channels, depth] = region;
    // Whole channels make one run, which only the last of them continues.
    const bool whole = depth.size == shape_.columns;
    const Interval continued = whole ? Interval{channels.end() - 1, 1} : channels;
    const auto sequels = scratch.take<float>(continued.size * block_);
    read_sequels(continued, depth.end(), sequels, scratch);

    const auto values = scratch.take<float>(tile.values.size() + block_);
    if (spec_.channels == Axis::kRows) {
      std::ranges::copy(tile.values, values.begin());
    } else {
      kernels::transpose(tile.values, depth.size, channels.size, channels.size, values);
    }
    // Last run first, since a sequel overwrites the start of the next run.
    const std::uint64_t size = whole ? region.size() : depth.size;
    for (std::uint64_t run = continued.size; run-- > 0;) {
      const auto own = values.subspan(run * size, size + block_);
      std::ranges::copy(sequels.subspan(run * block_, block_), own.subspan(size).begin());
      encode_run({(channels.first + run) * shape_.columns + depth.first, size}, own, outputs, scratch);
    }
  }

  // For each of `channels`, the block's worth of values that follows its first `step` steps; zeros past the end.
  void read_sequels(Interval channels, std::uint64_t step, std::span<float> out, Scratch& scratch) const {
    std::ranges::fill(out, 0.0F);
    for (std::uint64_t done = 0; done < block_;) {
      if (step == shape_.columns) {
        step = 0;
        ++channels.first;
        channels.size = std::min(channels.size, shape_.rows - channels.first);
        if (channels.size == 0) return;
      }
      const Scratch::Scope scope(scratch);
      const Region piece{channels, {step, std::min(block_ - done, shape_.columns - step)}};
      const bool by_rows = spec_.channels == Axis::kRows;
      const auto values = scratch.take<float>(piece.size());
      read_region(*source(), matrix().columns, by_rows ? piece : piece.transposed(), values);
      const std::uint64_t steps = piece.columns.size;
      for (std::uint64_t channel = 0; channel < channels.size; ++channel) {
        for (std::uint64_t i = 0; i < steps; ++i) {
          out[channel * block_ + done + i] = values[by_rows ? channel * steps + i : i * channels.size + channel];
        }
      }
      step += steps;
      done += steps;
    }
  }

  // Encodes the blocks that start in `run`. `values` go on for a block past its end.
  void encode_run(const Interval& run, std::span<const float> values, const Outputs& outputs, Scratch& scratch) const {
    const std::uint64_t first = ceil_div(run.first, block_);
    const std::uint64_t blocks = ceil_div(run.end(), block_) - first;
    if (blocks == 0) return;
    const Scratch::Scope scope(scratch);
    const auto codes = scratch.take<std::uint32_t>(blocks * block_ / kCodesPerWord);
    const auto absmax = scratch.take<float>(blocks);
    const std::uint64_t start = first * block_;
    kernels::encode_bnb4({values.subspan(start - run.first, blocks * block_), blocks, block_, true}, block_,
                         spec_.normal_float, codes, absmax);

    const std::uint64_t count = std::min(blocks * block_, shape_.size() - start);
    const auto bytes = std::as_writable_bytes(codes).first(ceil_div(count, 2));
    // The code of zero, even where a tiny block's reciprocal overflows.
    if (count % 2 != 0)
      bytes.back() = (bytes.back() & std::byte{0xF0}) | (spec_.normal_float ? std::byte{7} : std::byte{0});
    outputs.write(kCodes, start / 2, bytes);
    outputs.write_floats(kAbsmax, 1, {{first, blocks}, {0, 1}}, absmax, spec_.scale_type, scratch);
  }

  Bnb4Spec spec_;
  Shape shape_;  // [channels, depth]
  std::uint64_t block_;
};

}  // namespace

Bnb4Tensors Encoders::bnb4(const TensorPtr& source, const Bnb4Spec& spec) {
  Bnb4Spec key = spec;
  key.factors = cache_->shared(*source, spec.factors);
  return cache_->get(*source, key, [&] {
    const auto encoder = std::make_shared<Bnb4Encoder>(source, key);
    const std::uint64_t size = encoder->matrix().size();
    return Bnb4Tensors{
        lazy_tensor(encoder, kCodes, ElementType::kUint8, {ceil_div(size, 2)}),
        lazy_tensor(encoder, kAbsmax, spec.scale_type, {ceil_div(size, static_cast<std::uint64_t>(spec.block_size))})};
  });
}

}  // namespace onnxq
