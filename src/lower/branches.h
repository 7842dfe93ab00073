// What the guards of attention share.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "graph/builder.h"

namespace onnxq {

// From so many query steps on, WebGPU in Transformers.js 4 takes another shader.
inline constexpr std::int64_t kFewestLongSteps = 32;

// Adds the node again, with new outputs, and returns those.
std::vector<ValueId> copy_of(Builder& builder, Node node);

// Replaces the node by an If on `test`. `write(builder, is_then)` fills a branch and returns its results, all of
// `type`.
void replace_by_branches(Editor& editor, const Node& node, ValueId test, ElementType type,
                         const std::function<std::vector<ValueId>(Builder&, bool)>& write);

}  // namespace onnxq
