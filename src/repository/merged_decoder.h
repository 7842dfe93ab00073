#pragma once

#include "graph/graph.h"

namespace onnxq {

// How to tell that the two have one weight. Exporters give one name to different weights; the builder does not.
enum class SameWeights : std::uint8_t { kByContent, kByName };

// One model that runs `cached` when its input `use_cache_branch` is true, else `first`, and stores each weight once.
// It has the inputs of both and the outputs of `first`. Those that `cached` lacks, which are the cross-attention cache
// that clients keep, come out empty. Throws if the two do not fit together.
ModelGraph merge_decoders(ModelGraph first, ModelGraph cached, SameWeights same = SameWeights::kByContent);

}  // namespace onnxq
