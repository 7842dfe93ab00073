// Divides a model into several that run one after the other, so that a host holds the weights of one at a time.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace onnxq {

// It has the inputs of the whole model, and one more for each of `taken`.
struct Slice {
  ModelGraph model;
  std::vector<ValueId> taken;  // Outputs of earlier slices, which have the same ids and names there.
  std::vector<ValueId> given;  // The outputs that later slices take.
};

// Cuts the main graph ahead of the nodes that make `starts`. The slices have the values of `outputs`, which must be
// float32, in the place of the model's own, and those of one list are in the same slice. A cut is left out if it would
// part such a list, or if something other than a plain tensor of numbers would cross it. Without a cut there is no
// slice.
std::vector<Slice> slice_model(ModelGraph model, std::span<const ValueId> starts,
                               std::span<const std::vector<ValueId>> outputs);

}  // namespace onnxq
