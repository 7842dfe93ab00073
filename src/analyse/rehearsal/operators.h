// The operators that a rehearsal follows besides products and lookups: those that treat each row by itself. Curves are
// near, not exact, and are made of arithmetic that gives the same bits everywhere.
#pragma once

#include <functional>
#include <vector>

#include "analyse/rehearsal/samples.h"
#include "graph/usage.h"

namespace onnxq {

bool is_rehearsed(const Node& node);

// The samples of the node's outputs, or of its first few.
std::vector<Samples> rehearse_node(const Node& node, const Usage& usage,
                                   const std::function<Samples(ValueId)>& samples_of);

// Each row of `samples` plus or times that of `other`. One of width 1 is broadcast. In a sum, an unknown one is zero.
Samples sum_of(Samples samples, const Samples& other);
Samples product_of(Samples samples, const Samples& other);

}  // namespace onnxq
