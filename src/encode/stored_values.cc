#include "encode/stored_values.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <cstring>

#include "encode/encoder.h"
#include "encode/matrix.h"
#include "encode/scratch.h"
#include "encode/tiling.h"
#include "kernels/elements.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kComparedBytes = std::uint64_t{256} << 10;
constexpr std::uint64_t kComparedElements = std::uint64_t{1} << 20;
// The side of the first tile of a transposed comparison. Most that fail do so there, for the price of a few reads.
constexpr std::uint64_t kProbeSide = 8;

bool same_bytes(const Comparison& comparison, const Interval& range, Scratch& scratch) {
  const auto a = scratch.take<std::byte>(range.size);
  const auto b = scratch.take<std::byte>(range.size);
  comparison.a->bytes->read(range.first, a);
  comparison.b->bytes->read(range.first, b);
  return std::memcmp(a.data(), b.data(), range.size) == 0;
}

// Widening keeps every bit of a float16, so both types are compared as float32.
bool same_mirrored(const Comparison& comparison, const Shape& matrix, const Region& region, Scratch& scratch) {
  constexpr std::uint64_t kStrip = 16;
  const std::uint64_t rows = region.rows.size;
  const std::uint64_t columns = region.columns.size;
  const auto b = scratch.take<float>(region.size());
  read_region(*comparison.b, matrix.rows, region.transposed(), b);
  const std::uint64_t band = std::min(rows, round_up(ceil_div(kComparedBytes / sizeof(float), columns), kStrip));
  const auto a = scratch.take<float>(band * columns);
  const auto mirrored = scratch.take<float>(band * columns);
  for (std::uint64_t row = 0; row < rows; row += band) {
    const Region piece{{region.rows.first + row, std::min(band, rows - row)}, region.columns};
    read_region(*comparison.a, matrix.columns, piece, a);
    kernels::transpose(b.subspan(row), columns, piece.rows.size, rows, mirrored);
    if (std::memcmp(a.data(), mirrored.data(), piece.size() * sizeof(float)) != 0) return false;
  }
  return true;
}

// Bytes count as the rows of one column.
Tiling tiling_of(const Comparison& comparison, std::uint64_t limit) {
  const Tensor& a = *comparison.a;
  if (!comparison.transposed) return {{a.bytes->size(), 1}, {std::min(kComparedBytes, limit * sizeof(float)), 1}};
  require(is_float_or_half(a.type) && a.rank() == 2, "float matrices to compare transposed");
  const Shape matrix{static_cast<std::uint64_t>(a.dims[0]), static_cast<std::uint64_t>(a.dims[1])};
  // A square makes the fewest reads of the two together, unless a whole side fits.
  const auto root = static_cast<std::uint64_t>(std::sqrt(static_cast<double>(limit)));
  const std::uint64_t shorter = std::max<std::uint64_t>(std::min(matrix.rows, matrix.columns), 1);
  const std::uint64_t side = shorter <= 2 * root ? shorter : root;
  const std::uint64_t other = std::max<std::uint64_t>(limit / side, 1);
  return {matrix, matrix.columns <= matrix.rows ? Shape{other, side} : Shape{side, other}};
}

}  // namespace

void read_floats(const Tensor& tensor, std::int64_t first, std::span<float> out) {
  const auto start = static_cast<std::uint64_t>(first);
  if (tensor.type == ElementType::kFloat) {
    tensor.bytes->read(start * sizeof(float), std::as_writable_bytes(out));
    return;
  }
  std::array<std::uint16_t, 16384> buffer;
  for (std::size_t done = 0; done < out.size(); done += buffer.size()) {
    const auto halves = std::span(buffer).first(std::min(buffer.size(), out.size() - done));
    tensor.bytes->read((start + done) * sizeof(std::uint16_t), std::as_writable_bytes(halves));
    kernels::widen_halves(halves, out.subspan(done, halves.size()));
  }
}

std::vector<float> read_floats(const Tensor& tensor) {
  std::vector<float> values(static_cast<std::size_t>(tensor.elements()));
  if (!values.empty()) read_floats(tensor, 0, values);
  return values;
}

void read_region(const Tensor& tensor, std::uint64_t columns, const Region& region, std::span<float> out) {
  for_each_run(region, columns, [&](std::uint64_t in_matrix, std::uint64_t in_region, std::uint64_t size) {
    read_floats(tensor, static_cast<std::int64_t>(in_matrix), out.subspan(in_region, size));
  });
}

std::vector<bool> compare_tensors(std::span<const Comparison> comparisons, Workers& workers) {
  return compare_tensors(comparisons, workers, workers.memory_each());
}

std::vector<bool> compare_tensors(std::span<const Comparison> comparisons, Workers& workers,
                                  std::uint64_t memory_each) {
  struct Job {
    std::size_t comparison;
    Shape matrix;
    Region region;
  };
  const std::uint64_t limit = std::min(tile_limit(memory_each), kComparedElements);
  std::vector<Job> probes;
  std::vector<Job> tiles;
  for (std::size_t i = 0; i < comparisons.size(); ++i) {
    const Tiling tiling = tiling_of(comparisons[i], limit);
    if (tiling.matrix.size() == 0) continue;
    // Each call of a function gets the same constants, however large they are.
    if (!comparisons[i].transposed && comparisons[i].a->bytes == comparisons[i].b->bytes) continue;
    if (comparisons[i].transposed) {
      probes.push_back({i, tiling.matrix, Tiling{tiling.matrix, {kProbeSide, kProbeSide}}.region(0)});
    }
    for (std::uint64_t tile = 0; tile < tiling.count(); ++tile)
      tiles.push_back({i, tiling.matrix, tiling.region(tile)});
  }

  std::vector<std::atomic<bool>> differs(comparisons.size());
  std::vector<Scratch> scratches;
  while (scratches.size() < workers.count()) scratches.emplace_back(limit * kJobBytesPerElement);
  for (const std::vector<Job>* jobs : {&probes, &tiles}) {
    workers.for_each(jobs->size(), [&](std::size_t index, unsigned worker) {
      const Job& job = (*jobs)[index];
      if (differs[job.comparison]) return;
      const Comparison& comparison = comparisons[job.comparison];
      Scratch& scratch = scratches[worker];
      const Scratch::Scope scope(scratch);
      const bool same = comparison.transposed ? same_mirrored(comparison, job.matrix, job.region, scratch)
                                              : same_bytes(comparison, job.region.rows, scratch);
      if (!same) differs[job.comparison] = true;
    });
  }

  std::vector<bool> results;
  results.reserve(differs.size());
  for (const std::atomic<bool>& flag : differs) results.push_back(!flag);
  return results;
}

}  // namespace onnxq
