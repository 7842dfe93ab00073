#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

// A place in a serialised model that is left for bytes which are not in memory: `bytes` if set, else a lazy tensor's.
struct Hole {
  std::size_t position = 0;  // In the skeleton, which does not count the holes.
  std::uint64_t size = 0;
  BytesPtr bytes;
  std::shared_ptr<const Encoder> encoder;
  int part = 0;
};

struct SerialisedModel {
  std::string skeleton;
  std::vector<Hole> holes;  // In order.
  std::uint64_t hole_bytes = 0;

  std::uint64_t size() const { return skeleton.size() + hole_bytes; }
};

struct ExternalPlace {
  std::string location;
  std::uint64_t offset = 0;
};

// Asked, in the order of the file, about each dense tensor that could be external. Empty keeps the tensor inline.
using PlaceTensor = std::function<std::optional<ExternalPlace>(const Tensor&)>;

SerialisedModel serialise_model(const ModelGraph& model, const PlaceTensor& place = {});

}  // namespace onnxq
