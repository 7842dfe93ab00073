#pragma once

#include "graph/graph.h"

namespace onnxq {

// Makes the key-value cache of a float16 model float16 too, if all that the model does with it is to cast it to float16
// and back. Returns whether it did. The cache is what Transformers.js takes for it: past_key_values and present.
bool narrow_cache(ModelGraph& model);

}  // namespace onnxq
