#include "encode/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace onnxq {
namespace {

// Beyond this, reads and writes are long already and a larger tile only leaves the last-level cache.
constexpr std::uint64_t kLargestTile = std::uint64_t{4} << 20;
// Where any band of rows is read and written in one piece, one that stays in a core's own cache is the fastest.
constexpr std::uint64_t kCachedTile = std::uint64_t{256} << 10;
// Work that a tile does once for each column is spread over at least this many rows.
constexpr std::uint64_t kFewestRows = 8;

// Rough costs, in calls to read.
constexpr double kWriteCost = 8;
constexpr double kElementReadCost = 1.0 / 2048;

// A side of nearly `wanted` elements. Round numbers suit most granules, so that encoders tend to agree.
std::uint64_t side(std::uint64_t wanted, std::uint64_t granule, std::uint64_t whole) {
  if (wanted >= round_up(whole, granule)) return whole;
  const std::uint64_t step = std::max<std::uint64_t>(std::bit_floor(wanted) / 8, 1);
  return std::min(whole, std::max(granule, wanted / step * step / granule * granule));
}

// An encoder's scratch is in proportion to whole granules.
std::uint64_t padded_size(const Shape& tile, const Shape& granule) {
  return round_up(tile.rows, granule.rows) * round_up(tile.columns, granule.columns);
}

// As wide as `limit` allows.
Shape row_band(const Shape& matrix, const Shape& granule, std::uint64_t limit) {
  const std::uint64_t columns = side(limit / granule.rows, granule.columns, matrix.columns);
  return {side(limit / round_up(columns, granule.columns), granule.rows, matrix.rows), columns};
}

Shape flipped(const Shape& shape) { return {shape.columns, shape.rows}; }

Shape square(const Shape& matrix, const Shape& granule, std::uint64_t limit) {
  const auto root = static_cast<std::uint64_t>(std::sqrt(static_cast<double>(limit)));
  const std::uint64_t rows = side(std::min(root, limit / granule.columns), granule.rows, matrix.rows);
  return {rows, side(limit / round_up(rows, granule.rows), granule.columns, matrix.columns)};
}

double runs(const Shape& matrix, const Shape& tile) {
  const Tiling tiling{matrix, tile};
  return static_cast<double>(tiling.across() == 1 ? tiling.count() : tiling.across() * matrix.rows);
}

double cost(const Encoder& encoder, const Shape& matrix, const Shape& tile, std::uint64_t limit) {
  const double reads = runs(matrix, tile) + static_cast<double>(matrix.size()) * kElementReadCost;
  const double writes = encoder.layout().by_rows ? runs(matrix, tile) : runs(flipped(matrix), flipped(tile));
  const std::uint64_t surveyed = encoder.surveyed_ranges(tile);
  // A survey that outgrows the budget is the last resort.
  const double excess = surveyed > limit / 2 ? static_cast<double>(matrix.size()) * 4 * kWriteCost : 0;
  return reads * (surveyed > 0 ? 2 : 1) + writes * kWriteCost + excess;
}

Shape cached_band(const Shape& matrix, const Shape& granule, std::uint64_t limit) {
  return row_band(matrix, granule, std::min(limit, std::max(kCachedTile, kFewestRows * granule.rows * matrix.columns)));
}

Shape cheapest_tile(const Encoder& encoder, const Shape& matrix, std::uint64_t limit) {
  const auto [granule, by_rows, is_costly] = encoder.layout();
  if (is_costly) return {std::min(granule.rows, matrix.rows), std::min(granule.columns, matrix.columns)};
  Shape best = row_band(matrix, granule, limit);
  for (const Shape& tile :
       {flipped(row_band(flipped(matrix), flipped(granule), limit)), square(matrix, granule, limit)}) {
    if (cost(encoder, matrix, tile, limit) < cost(encoder, matrix, best, limit)) best = tile;
  }
  if (!by_rows || best.columns != matrix.columns) return best;
  const Shape cached = cached_band(matrix, granule, limit);
  return encoder.surveyed_ranges(cached) == encoder.surveyed_ranges(best) ? cached : best;
}

}  // namespace

std::uint64_t tile_limit(std::uint64_t memory) {
  return std::clamp<std::uint64_t>(memory / kJobBytesPerElement, 1, kLargestTile);
}

std::vector<Shape> choose_tiles(const Shape& matrix, std::span<const Encoder* const> encoders, std::uint64_t limit) {
  std::vector<Shape> tiles;
  tiles.reserve(encoders.size());
  for (const Encoder* encoder : encoders) tiles.push_back(cheapest_tile(*encoder, matrix, limit));
  // Once the whole source is in memory for one encoder, it is there for all.
  if (std::ranges::find(tiles, matrix) != tiles.end()) {
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      const Encoder::Layout layout = encoders[i]->layout();
      if (!layout.is_costly && padded_size(matrix, layout.granule) <= limit) tiles[i] = matrix;
    }
  }
  return tiles;
}

}  // namespace onnxq
