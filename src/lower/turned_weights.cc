#include "lower/turned_weights.h"

#include <algorithm>
#include <vector>

#include "graph/editor.h"
#include "graph/shape_rules.h"

namespace onnxq {

void turn_weights(ModelGraph& model, Encoders& encoders) {
  Editor editor(model);
  const auto turns = [&](const Use& use) {
    return use.node->is("Transpose") && permutation(*use.node, 2) == Dims{1, 0} &&
           !editor.is_output(use.node->output());
  };
  for (const auto& [weight, tensor] : std::vector(model.graph.initializers)) {
    const std::vector<Use> readers = editor.readers(weight);
    if (tensor->rank() != 2 || !is_float_or_half(tensor->type) || readers.empty() || editor.is_output(weight) ||
        !std::ranges::all_of(readers, turns))
      continue;
    const TensorPtr turned = encoders.turned(tensor);
    if (!turned) continue;
    editor.set_initializer(weight, turned);
    for (const Use& use : readers) {
      editor.redirect(use.node->output(), weight);
      editor.erase(*use.node);
    }
  }
  editor.finish();
}

}  // namespace onnxq
