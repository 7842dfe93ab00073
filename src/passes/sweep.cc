#include "passes/sweep.h"

#include "passes/common_subexpressions.h"
#include "passes/fold_constants.h"
#include "passes/rules.h"

namespace onnxq {

void sweep(PassContext& context, const std::function<bool(const Node&)>& rule) {
  ConstantFolder folder(context);
  CommonSubexpressions twins(context);
  context.editor.walk([&](const Node& node) {
    context.shapes.infer(node);
    if (folder.absorbs(node)) return;
    // A Reshape whose shape becomes a constant has no need of sizes.
    if (node.output() != kAbsent && (drop_needless(context, node) || join_rearrangements(context, node))) return;
    folder.fold_inputs(node);
    if (node.output() != kAbsent && (rule(node) || twins.merge(node))) return;
    folder.offer_sizes(node);
  });
}

}  // namespace onnxq
