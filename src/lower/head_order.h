// The order of the heads of an attention is arbitrary, so long as the products around it agree on it. Changing it in
// their weights costs nothing when the model runs.
#pragma once

#include "lower/lowering.h"

namespace onnxq {

// Makes head i of `query` [batch, steps, heads * width] the former head order[i], and returns the value that holds the
// result. kAbsent, with nothing changed, unless a product with a weight of its own makes it for `attention` alone.
ValueId reorder_query(PassContext& context, const Node& attention, ValueId query, const Dims& order);

// Makes the product that alone reads the result of `attention` expect its heads in that order, if there is one.
bool reorder_reader(Lowering& lowering, const Node& attention, const Dims& order);

}  // namespace onnxq
