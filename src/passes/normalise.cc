#include "passes/normalise.h"

#include "passes/inline_functions.h"
#include "passes/lift_weights.h"
#include "passes/merge_duplicates.h"

namespace onnxq {

ModelGraph normalise(ModelGraph model, bool compat, Workers& workers) {
  unlist_initializers(model);
  if (!compat) {
    inline_functions(model, Inline::kAroundWeights);
    lift_weights(model);
    merge_duplicates(model, workers);
  }
  model.values.share();
  return model;
}

}  // namespace onnxq
