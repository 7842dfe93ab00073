#pragma once

#include "graph/graph.h"

namespace onnxq {

// One model that runs `cached` when its input `use_cache_branch` is true, else `first`, and stores each weight once.
// It has the inputs of both and the outputs of `first`. Those that `cached` lacks, which are the cross-attention cache
// that clients keep, come out empty. Throws if the two do not fit together.
ModelGraph merge_decoders(ModelGraph first, ModelGraph cached);

}  // namespace onnxq
