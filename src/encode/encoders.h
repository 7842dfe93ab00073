// Lazy tensors: each call says what a stored tensor should become and returns tensors whose types and shapes are known
// at once. Their bytes are computed later, by write_tensors().
//
// A source is a stored float32 or float16 tensor with at least one element. It is seen as a row-major matrix of `rows`
// rows. Results have the shapes given here; reshaped() gives them others.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "tensor/tensor.h"

namespace onnxq {

enum class Axis : std::uint8_t { kRows, kColumns };

// One number for each step of the axis that a product sums over; null means all ones.
using DepthVector = std::shared_ptr<const std::vector<float>>;

using DepthOrder = std::shared_ptr<const std::vector<std::size_t>>;

struct Int8Spec {
  enum class Rule : std::uint8_t {
    kOnnxRuntimeSigned,    // int8, bit-identical to onnxruntime 1.20.1.
    kOnnxRuntimeUnsigned,  // uint8 with a zero point for each scale, likewise.
    kSigned,               // int8 in [-127, 127], or [-64, 64] with reduce_range.
    kSignedPairs,          // The same, and codes 2i and 2i + 1 of a channel never sum to more than 128 in magnitude.
    kCentred,              // kSigned plus 128, as uint8.
  };

  std::int64_t rows = 1;
  Axis channels = Axis::kColumns;       // Whether a channel is a row or a column.
  std::int64_t channels_per_scale = 1;  // This many neighbours share a scale. Divides their number; 0 means all.
  Rule rule = Rule::kSignedPairs;
  bool reduce_range = false;
  // If not 0, each batch of this many rows is stored transposed, giving [rows / batch, columns, batch].
  std::int64_t transposed_batch = 0;
  DepthVector factors;  // Multiplied into each channel before it is quantized.
  // If not null: one scale for each channel, of either sign, in place of those that the rule would find.
  std::shared_ptr<const std::vector<float>> given_scales;
  float largest = 0;  // If not 0, a source with a larger magnitude is unsuited.

  bool operator==(const Int8Spec&) const = default;
};

struct Int8Tensors {
  TensorPtr codes;        // [rows, columns]
  TensorPtr scales;       // float32 [channels / channels_per_scale]
  TensorPtr zero_points;  // Of the codes' type and the scales' shape. Stored, not lazy, where the rule fixes them.
};

// The mean of x x' over the inputs x of a product, and how far to trust it.
struct Hessian {
  BytesPtr triangle;    // float32, the lower half row by row; null for none.
  float shrinkage = 1;  // All but the diagonal is multiplied by 1 minus this. Above 0.
  float floor = 0;      // Added to the diagonal. Above 0.
  DepthOrder steps;     // The step of the weight that each of the triangle's stands for; null if they are alike.

  bool operator==(const Hessian&) const = default;
};

// The layout of MatMulNBits: N channels of depth K, in blocks along K.
struct BlockSpec {
  enum class Rule : std::uint8_t {
    kRound,   // Round to nearest; with 4 bits and `scale_type` of the source, bit-identical to onnxruntime 1.20.1.
    kSearch,  // The scale, and the zero point if there is one, that give the least weighted squared error. Not for 8
              // bits.
  };

  std::int64_t rows = 1;
  Axis channels = Axis::kColumns;
  int bits = 4;         // 2, 4 or 8
  int block_size = 32;  // A power of two from 16 to 256.
  bool symmetric = false;
  Rule rule = Rule::kSearch;
  ElementType scale_type = ElementType::kHalf;  // Or kFloat. Codes are chosen for the scale as it is stored.
  DepthVector factors;
  DepthVector importance;  // For kSearch: the weight of each step's squared error, after `factors`.
  // For kSearch with float16 scales and `importance`, which must be in proportion to its diagonal after `factors`:
  // rounding errors are fed back, so that they cancel on the inputs that it describes.
  Hessian hessian;
  std::int64_t spare_channels = 0;  // N counts this many more than the source has, which come last and are zero.
  // In place of a Hessian, with float16 scales and `importance`: the mean of the inputs, after `factors` and in the
  // units of the importance's root. Rounding errors are fed back, so that they cancel on it.
  DepthVector mean;
  // N counts these channels again, between the source's and the spare ones, where they hold their rounding errors.
  std::int64_t first_refined = 0;
  std::int64_t refined = 0;

  bool operator==(const BlockSpec&) const = default;
};

struct BlockTensors {
  TensorPtr codes;        // uint8 [N, blocks, block_size * bits / 8], earlier steps in lower bits.
  TensorPtr scales;       // [N * blocks]
  TensorPtr zero_points;  // uint8 [N * ceil(blocks * bits / 8)]; null if symmetric.
  TensorPtr wide_scales;  // The same numbers as `scales`, in float32.
};

// The layout of MatMulBnb4, bit-identical to onnxruntime 1.20.1.
struct Bnb4Spec {
  std::int64_t rows = 1;
  Axis channels = Axis::kColumns;
  int block_size = 64;
  bool normal_float = true;                      // NF4, else FP4.
  ElementType scale_type = ElementType::kFloat;  // Or kHalf.
  DepthVector factors;                           // Only where the block size divides K.

  bool operator==(const Bnb4Spec&) const = default;
};

struct Bnb4Tensors {
  TensorPtr codes;   // uint8 [ceil(N * K / 2)]
  TensorPtr absmax;  // [ceil(N * K / block_size)]
};

// Rounding to float16. Zeros, infinities and NaN stay; other magnitudes are first clamped to [least, greatest].
struct HalfSpec {
  float least = 0;
  float greatest = 65504;
  bool may_clamp = false;  // Whether values outside float16's range are expected, as in a mask, and so suit it.

  bool operator==(const HalfSpec&) const = default;
};

// The clamp of the Transformers.js script.
inline constexpr HalfSpec kScriptHalf{1e-7F, 1e4F, true};

// Makes lazy tensors for all the variants of one model. Equal requests get the same encoder, whichever variant asks, so
// the work is done once. Safe to call concurrently.
class Encoders {
 public:
  Encoders();
  ~Encoders();
  Encoders(const Encoders&) = delete;
  Encoders& operator=(const Encoders&) = delete;

  Int8Tensors int8(const TensorPtr& source, const Int8Spec& spec);
  BlockTensors blocks(const TensorPtr& source, const BlockSpec& spec);
  Bnb4Tensors bnb4(const TensorPtr& source, const Bnb4Spec& spec);
  // Of the source's shape. A source in memory gives a stored tensor.
  TensorPtr half(const TensorPtr& source, const HalfSpec& spec);
  // [columns, rows], of the source's type.
  TensorPtr transposed(const TensorPtr& source, std::int64_t rows);
  // The same in float16.
  TensorPtr transposed_half(const TensorPtr& source, std::int64_t rows, const HalfSpec& spec);
  // The transpose of a matrix that is stored, or that half() gave. Null for any other.
  TensorPtr turned(const TensorPtr& matrix);

 private:
  struct Cache;
  std::unique_ptr<Cache> cache_;
};

// For the lazy float32 scales of blocks(): the same scales rounded by kScriptHalf. Null for any other tensor.
TensorPtr script_half_scales(const Tensor& scales);

// The same bytes, stored or lazy, under other dimensions.
TensorPtr reshaped(const TensorPtr& tensor, Dims dims);

}  // namespace onnxq
