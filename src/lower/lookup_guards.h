#pragma once

#include "graph/graph.h"

namespace onnxq {

// WebGPU in Transformers.js 3 has no Gather of bytes, so it looks them up on the CPU and uploads the rows, and the
// indices too. It makes an upload at once, ahead of the shaders that it has queued. If the planner has given the upload
// the buffer of an earlier value, those shaders read the new bytes, and the result is silently wrong.
//
// The planner reuses a buffer only if it knows two shapes to be equal. So each Gather by such indices gets them through
// a Reshape that changes nothing, but whose shape is not known before the model runs.
void guard_lookups(ModelGraph& model);

}  // namespace onnxq
