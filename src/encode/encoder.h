// What a number format implements. Its file also defines the method of Encoders that hands out its tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "encode/encoders.h"
#include "encode/matrix.h"
#include "encode/scratch.h"
#include "encode/write_tensors.h"
#include "kernels/channels.h"

namespace onnxq {

// A region of a source, widened to float32.
struct Tile {
  Shape matrix;
  Region region;
  std::span<const float> values;

  // The region with channels for rows and depth for columns.
  Region by_channel(Axis channels) const { return channels == Axis::kRows ? region : region.transposed(); }
  kernels::Channels channels(Axis axis, const DepthVector& factors) const;
};

// The steps `depth` of a vector; empty if it is null.
std::span<const float> steps_of(const DepthVector& vector, const Interval& depth);

// The places where the parts of one encoder belong. A part may have several, or none.
class Outputs {
 public:
  void add(const Placement& placement) { placements_.push_back(&placement); }
  bool wants(int part) const;

  // `values` is a region of the part, seen as a row-major matrix of Ts with rows of `columns`.
  template <typename T>
  void write(int part, std::uint64_t columns, const Region& region, std::span<T> values) const {
    write_region(part, sizeof(T), columns, region, std::as_bytes(values));
  }
  // `values` start at the part's T number `first`.
  template <typename T>
  void write(int part, std::uint64_t first, std::span<T> values) const {
    write(part, 1, {{first, values.size()}, {0, 1}}, values);
  }
  // Stores `values` as `type`. For float16 they are rounded by `rounding`.
  void write_floats(int part, std::uint64_t columns, const Region& region, std::span<const float> values,
                    ElementType type, Scratch& scratch, const HalfSpec& rounding = {}) const;

 private:
  void write_region(int part, std::size_t element_size, std::uint64_t columns, const Region& region,
                    std::span<const std::byte> bytes) const;

  std::vector<const Placement*> placements_;
};

// What an encoder works out once, before any of its tiles, and holds no longer than they take.
struct Preparation {
  Preparation() = default;
  virtual ~Preparation() = default;
  Preparation(const Preparation&) = delete;
  Preparation& operator=(const Preparation&) = delete;
};

// Ranges of values that span tiles, gathered in a pass of their own before any tile is encoded.
struct Survey {
  explicit Survey(std::size_t size) : lows(size), highs(size) {}

  std::mutex mutex;
  std::vector<float> lows;
  std::vector<float> highs;
};

// All that an encoder knows beyond one tile. Each is null unless it asked for it.
struct Findings {
  const Survey* survey = nullptr;
  const Preparation* preparation = nullptr;
};

// Computes the parts of some lazy tensors from tiles of one source. Every method is safe to call concurrently.
class Encoder {
 public:
  struct Layout {
    Shape granule;           // Tiles start at multiples of this.
    bool by_rows = true;     // Whether the output is in the order of the source's rows, or of its columns.
    bool is_costly = false;  // Whether one granule is work enough for a job.
  };

  // Zero rows means that the source may be seen as a matrix of any shape.
  Encoder(TensorPtr source, std::int64_t rows);
  virtual ~Encoder() = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;

  const TensorPtr& source() const { return source_; }
  bool takes_any_shape() const { return takes_any_shape_; }
  const Shape& matrix() const { return matrix_; }

  virtual Layout layout() const = 0;
  virtual bool suits(const Extremes& extremes) const = 0;

  // The size of the Survey that tiles of this shape need; 0 for none.
  virtual std::uint64_t surveyed_ranges(const Shape& /*tile*/) const { return 0; }
  virtual void survey(const Tile& /*tile*/, Survey& /*survey*/, Scratch& /*scratch*/) const {}
  // Called once, after every tile has been surveyed. It may turn the ranges into whatever encode() needs.
  virtual void conclude(Survey& /*survey*/) const {}

  // Called on the thread that owns `workers`. Null for none.
  virtual std::unique_ptr<Preparation> prepare(Workers& /*workers*/) const { return nullptr; }

  // Takes at most 12 bytes of scratch for each element of the granules that the tile touches.
  virtual void encode(const Tile& tile, const Findings& findings, const Outputs& outputs, Scratch& scratch) const = 0;

 protected:
  // The matrix with channels for rows and depth for columns, or the reverse.
  static Shape oriented(const Shape& shape, Axis channels) {
    return channels == Axis::kRows ? shape : Shape{shape.columns, shape.rows};
  }
  // Whether the values are finite and, if results are of type float16, suit it.
  bool suits_result(const Extremes& extremes, ElementType result) const;

 private:
  TensorPtr source_;
  bool takes_any_shape_;
  Shape matrix_;
};

TensorPtr lazy_tensor(std::shared_ptr<const Encoder> encoder, int part, ElementType type,
                      std::initializer_list<std::uint64_t> dims);

// Throws std::invalid_argument: a request that breaks the contract of encoders.h is a fault in onnxq, not in a model.
void require(bool condition, const char* what);
void require_block_size(int block_size);
void require_depth(const DepthVector& vector, std::uint64_t depth);

}  // namespace onnxq
