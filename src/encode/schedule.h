// Sorting placements into passes over their sources.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "encode/encoder.h"
#include "encode/matrix.h"
#include "encode/write_tensors.h"

namespace onnxq {

// One encoder and where its parts go.
struct Task {
  const Encoder* encoder = nullptr;
  Outputs outputs;
  std::uint64_t surveyed_ranges = 0;
  // Only while its pass runs.
  std::unique_ptr<Survey> survey;
  std::unique_ptr<Preparation> preparation;
};

// One walk over the tiles of a source, shared by the encoders that see it in the same way.
struct Pass {
  Tiling tiling;
  std::vector<Task> tasks;

  // The numbers that its surveys hold; 0 if it needs none.
  std::uint64_t surveyed_ranges() const;
};

// All that is made from the same stored bytes.
struct SourceWork {
  const Bytes* bytes = nullptr;
  std::vector<const Placement*> copies;
  std::vector<Pass> passes;
};

// In order of first placement, with tiles of about `tile_limit` elements at most. Points into `placements`.
std::vector<SourceWork> schedule(std::span<const Placement> placements, std::uint64_t tile_limit);

}  // namespace onnxq
