#include "tensor/views.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"

namespace onnxq {
namespace {

// Small enough to stay in the cache, and large enough to be worth a read.
constexpr std::uint64_t kBufferBytes = std::uint64_t{1} << 17;

class ScaledBytes final : public Bytes {
 public:
  ScaledBytes(BytesPtr source, std::uint64_t run, std::vector<float> factors)
      : source_(std::move(source)), run_(run), factors_(std::move(factors)) {}

  std::uint64_t size() const override { return source_->size(); }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::vector<float> buffer;
    while (!out.empty()) {
      const std::uint64_t skipped = offset % sizeof(float);
      const std::uint64_t taken = std::min<std::uint64_t>(out.size(), kBufferBytes);
      buffer.resize(ceil_div(skipped + taken, sizeof(float)));
      source_->read(offset - skipped, std::as_writable_bytes(std::span(buffer)));
      scale(offset / sizeof(float), buffer);
      std::memcpy(out.data(), std::as_bytes(std::span(buffer)).data() + skipped, taken);
      offset += taken;
      out = out.subspan(taken);
    }
  }

 private:
  void scale(std::uint64_t first, std::span<float> values) const {
    while (!values.empty()) {
      const std::span<const float> factors = std::span(factors_).subspan(first / run_ % factors_.size());
      const std::span<float> part =
          values.first(std::min<std::uint64_t>(values.size(), run_ == 1 ? factors.size() : run_ - first % run_));
      if (run_ == 1) {
        std::ranges::transform(part, factors, part.begin(), std::multiplies<>());
      } else {
        for (float& value : part) value *= factors.front();
      }
      first += part.size();
      values = values.subspan(part.size());
    }
  }

  BytesPtr source_;
  std::uint64_t run_;  // Neighbouring elements that share a factor.
  std::vector<float> factors_;
};

class ReorderedBytes final : public Bytes {
 public:
  ReorderedBytes(BytesPtr source, std::uint64_t part, Dims order)
      : source_(std::move(source)), part_(part), order_(std::move(order)) {}

  std::uint64_t size() const override { return source_->size(); }

  // Short parts are read many rounds at a time.
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const std::uint64_t round = part_ * order_.size();
    std::vector<std::byte> buffer;
    for (std::uint64_t buffered = 0; !out.empty();) {
      const std::uint64_t start = offset - offset % round;
      const std::uint64_t from = start + order_[offset % round / part_] * part_ + offset % part_;
      const std::span<std::byte> piece = out.first(std::min<std::uint64_t>(out.size(), part_ - offset % part_));
      if (round > kBufferBytes) {
        source_->read(from, piece);
      } else {
        if (start >= buffered + buffer.size()) {
          buffered = start;
          buffer.resize(round_up(std::min(offset - start + out.size(), kBufferBytes), round));
          source_->read(buffered, buffer);
        }
        std::memcpy(piece.data(), &buffer[from - buffered], piece.size());
      }
      offset += piece.size();
      out = out.subspan(piece.size());
    }
  }

 private:
  BytesPtr source_;
  std::uint64_t part_;  // In bytes.
  Dims order_;
};

class JoinedBytes final : public Bytes {
 public:
  JoinedBytes(std::vector<BytesPtr> sources, std::uint64_t rows) : sources_(std::move(sources)), rows_(rows) {
    for (const BytesPtr& source : sources_) row_ += source->size() / rows_;
  }

  std::uint64_t size() const override { return rows_ * row_; }

  // Whole rows are read many at a time.
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::vector<std::byte> buffer;
    while (!out.empty()) {
      const std::uint64_t column = offset % row_;
      const std::uint64_t rows = column == 0 ? std::min<std::uint64_t>(out.size(), kBufferBytes) / row_ : 0;
      const std::span<std::byte> piece =
          out.first(rows > 0 ? rows * row_ : std::min<std::uint64_t>(out.size(), row_ - column));
      std::uint64_t start = 0;
      for (const BytesPtr& source : sources_) {
        const std::uint64_t width = source->size() / rows_;
        const std::uint64_t from = std::max(start, column);
        const std::uint64_t to = std::min(start + width, column + piece.size());
        if (rows > 0) {
          buffer.resize(rows * width);
          source->read(offset / row_ * width, buffer);
          for (std::uint64_t row = 0; row < rows; ++row)
            std::memcpy(&piece[row * row_ + start], &buffer[row * width], width);
        } else if (from < to) {
          source->read(offset / row_ * width + from - start, piece.subspan(from - column, to - from));
        }
        start += width;
      }
      offset += piece.size();
      out = out.subspan(piece.size());
    }
  }

 private:
  std::vector<BytesPtr> sources_;
  std::uint64_t rows_;
  std::uint64_t row_ = 0;  // In bytes.
};

std::uint64_t elements_after(const Tensor& tensor, std::size_t axis) {
  const std::span<const std::int64_t> later = std::span(tensor.dims).subspan(axis + 1);
  return static_cast<std::uint64_t>(std::accumulate(later.begin(), later.end(), std::int64_t{1}, std::multiplies<>()));
}

TensorPtr with_bytes(const Tensor& tensor, BytesPtr bytes) {
  return std::make_shared<Tensor>(
      Tensor{.name = tensor.name, .type = tensor.type, .dims = tensor.dims, .bytes = std::move(bytes)});
}

}  // namespace

TensorPtr scaled_along(const TensorPtr& tensor, std::size_t axis, std::vector<float> factors) {
  return with_bytes(*tensor,
                    std::make_shared<ScaledBytes>(tensor->bytes, elements_after(*tensor, axis), std::move(factors)));
}

TensorPtr reordered_along(const TensorPtr& tensor, std::size_t axis, Dims order) {
  const std::uint64_t part = tensor->dims[axis] / order.size() * elements_after(*tensor, axis);
  return with_bytes(
      *tensor, std::make_shared<ReorderedBytes>(tensor->bytes, part * bit_width(tensor->type) / 8, std::move(order)));
}

TensorPtr rows_of(const TensorPtr& tensor, std::int64_t first, std::int64_t count) {
  const std::uint64_t row = elements_after(*tensor, 0) * bit_width(tensor->type) / 8;
  Tensor part{.name = tensor->name, .type = tensor->type, .dims = tensor->dims};
  part.dims.front() = count;
  return with_bytes(part, source_bytes(tensor->bytes, first * row, count * row));
}

TensorPtr joined_along(const std::vector<TensorPtr>& matrices, std::size_t axis) {
  Tensor joined{.name = matrices.front()->name, .type = matrices.front()->type, .dims = matrices.front()->dims};
  joined.dims[axis] = 0;
  std::vector<BytesPtr> sources;
  for (const TensorPtr& matrix : matrices) {
    joined.dims[axis] += matrix->dims[axis];
    sources.push_back(matrix->bytes);
  }
  // One below the other, they are the parts of one long row.
  return with_bytes(joined, std::make_shared<JoinedBytes>(std::move(sources), axis == 0 ? 1 : joined.dims[0]));
}

}  // namespace onnxq
