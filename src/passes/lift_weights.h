#pragma once

#include "graph/graph.h"

namespace onnxq {

// Before IR version 4, every initializer had to be a graph input too. This moves such a model to version 4, which
// differs in nothing else, and drops those inputs, so that passes are free to add and remove initializers.
void unlist_initializers(ModelGraph& model);

// Makes every weight an initializer of the main graph that is not an input:
// - one in a Constant node or a subgraph moves there;
// - one that is listed as an input loses the input if it is read as a learned weight, or if all are listed. Others,
//   such as the default of an initial state, are meant to be replaced and stay.
void lift_weights(ModelGraph& model);

}  // namespace onnxq
