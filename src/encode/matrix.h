// Rectangles of a stored tensor that is seen as a row-major matrix.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/arithmetic.h"
#include "tensor/tensor.h"

namespace onnxq {

struct Shape {
  std::uint64_t rows = 1;
  std::uint64_t columns = 1;

  std::uint64_t size() const { return rows * columns; }
  bool operator==(const Shape&) const = default;
};

struct Interval {
  std::uint64_t first = 0;
  std::uint64_t size = 0;

  std::uint64_t end() const { return first + size; }
};

struct Region {
  Interval rows;
  Interval columns;

  std::uint64_t size() const { return rows.size * columns.size; }
  Region transposed() const { return {columns, rows}; }
};

// A matrix cut into tiles of one shape, but for those at its edges.
struct Tiling {
  Shape matrix;
  Shape tile;

  std::uint64_t across() const { return ceil_div(matrix.columns, tile.columns); }
  std::uint64_t count() const { return across() * ceil_div(matrix.rows, tile.rows); }
  Region region(std::uint64_t index) const {
    const std::uint64_t row = index / across() * tile.rows;
    const std::uint64_t column = index % across() * tile.columns;
    return {{row, std::min(tile.rows, matrix.rows - row)}, {column, std::min(tile.columns, matrix.columns - column)}};
  }
};

// Calls visit(index in the matrix, index in the region, size) for each contiguous run of elements.
template <typename Visit>
void for_each_run(const Region& region, std::uint64_t matrix_columns, const Visit& visit) {
  if (region.columns.size == matrix_columns) {
    visit(region.rows.first * matrix_columns, std::uint64_t{0}, region.size());
    return;
  }
  for (std::uint64_t row = 0; row < region.rows.size; ++row) {
    visit((region.rows.first + row) * matrix_columns + region.columns.first, row * region.columns.size,
          region.columns.size);
  }
}

// Fills `out`, row by row, from a float32 or float16 tensor with rows of `columns` elements.
void read_region(const Tensor& tensor, std::uint64_t columns, const Region& region, std::span<float> out);

}  // namespace onnxq
