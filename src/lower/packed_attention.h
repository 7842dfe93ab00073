#pragma once

#include "graph/graph.h"

namespace onnxq {

// GroupQueryAttention(Split(x)) -> GroupQueryAttention(x), since it takes query, key and value side by side too.
void pack_grouped_attention(ModelGraph& model);

}  // namespace onnxq
