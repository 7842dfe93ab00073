#pragma once

#include <functional>

#include "passes/pass_context.h"

namespace onnxq {

// Walks the model once. Each node has its shapes inferred and its inputs folded, and is simplified. If it is still
// there, it is given to `rule`, and then merged with an earlier twin. Nodes that `rule` puts after it get the same.
void sweep(PassContext& context, const std::function<bool(const Node&)>& rule);

}  // namespace onnxq
