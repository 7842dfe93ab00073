#include <algorithm>

#include "analyse/weights.h"
#include "graph/shape_rules.h"
#include "passes/rules.h"

namespace onnxq {
namespace {

using enum ElementType;

bool keeps_shape(Shapes& shapes, const Node& node, ValueId input) {
  const SymbolicShape* before = shapes.shape(input);
  const SymbolicShape* after = shapes.shape(node.output());
  return before != nullptr && after != nullptr && *before == *after;
}

bool is_number(Shapes& shapes, ValueId value, int number) {
  return shapes.number(value) == static_cast<float>(number) || shapes.integers(value) == Dims{number};
}

// The operand that a sum or a product leaves as it is, or kAbsent.
ValueId unchanged_operand(Shapes& shapes, const Node& node) {
  const int neutral = node.is("Add") || node.is("Sub") ? 0 : 1;
  for (const std::size_t side : {0, 1}) {
    if (side == 1 && !node.is("Add") && !node.is("Mul")) break;
    const ValueId other = node.input(1 - side);
    if (is_number(shapes, other, neutral) && (shapes.rank(other) == 0 || keeps_shape(shapes, node, node.input(side))))
      return node.input(side);
  }
  return kAbsent;
}

bool takes_everything(Shapes& shapes, const Node& slice) {
  if (!keeps_shape(shapes, slice, slice.input(0))) return false;
  const auto cuts = cuts_of(shapes, slice);
  return cuts && std::ranges::all_of(*cuts, [](const Cut& cut) { return cut.step == 1; });
}

bool pads_nothing(Shapes& shapes, const Node& pad) {
  const auto pads = shapes.setting(pad, "pads", 1);
  return pads && !pads->empty() && std::ranges::count(*pads, 0) == std::ssize(*pads);
}

bool drops_nothing(PassContext& context, const Node& dropout) {
  const bool is_mask_read =
      context.editor.reader_count(dropout.output(1)) > 0 || context.editor.is_output(dropout.output(1));
  return !is_mask_read && (dropout.input(2) == kAbsent || context.shapes.integers(dropout.input(2)) == Dims{0});
}

// kAbsent if the node changes something.
ValueId returned_input(PassContext& context, const Node& node) {
  Shapes& shapes = context.shapes;
  const std::string_view op = node.op_type;
  const ValueId x = node.input(0);
  if (op == "Add" || op == "Sub" || op == "Mul" || op == "Div") return unchanged_operand(shapes, node);
  const bool is_same = op == "Identity" || (op == "Concat" && node.inputs.size() == 1) ||
                       ((op == "Cast" || (op == "CastLike" && node.inputs.size() == 2)) &&
                        shapes.type(x) != kUndefined && shapes.type(x) == shapes.type(node.output())) ||
                       ((op == "Expand" || op == "Tile") && keeps_shape(shapes, node, x)) ||
                       (op == "Slice" && takes_everything(shapes, node)) ||
                       (op == "Pad" && pads_nothing(shapes, node)) || (op == "Dropout" && drops_nothing(context, node));
  return is_same ? x : kAbsent;
}

// Cast(Cast(x)) -> Cast(x), where the first loses nothing.
void skip_widening(PassContext& context, const Node& cast) {
  const Node* first = context.made_by(cast.input(0), "Cast", cast);
  if (first == nullptr || context.shapes.type(cast.output()) == kString) return;
  const ElementType from = context.shapes.type(first->input(0));
  const ElementType to = context.shapes.type(first->output());
  const bool is_exact = (from == kInt32 && to == kInt64) || (from == kBool && (to == kInt32 || to == kInt64));
  if (is_exact) context.change_input(cast, 0, first->input(0));
}

// The output of a graph keeps its name, so the node before an Identity takes that name over.
bool pass_name_back(PassContext& context, const Node& identity) {
  const Node* before = context.maker(identity.input(0), identity);
  if (before == nullptr || context.editor.is_output(identity.input(0)) || before->is("Constant") ||
      context.editor.model().values.shares_name(identity.output()))
    return false;
  context.editor.erase(identity);
  context.editor.set_output(*before, 0, identity.output());
  context.editor.redirect(identity.input(0), identity.output());
  return true;
}

}  // namespace

bool drop_needless(PassContext& context, const Node& node) {
  if (!node.is_standard() || node.input(0) == kAbsent) return false;
  // Patterns and recipes know a weight by these names too.
  if (const TensorPtr& tensor = context.editor.constant(node.output()); tensor && is_weight_sized(*tensor))
    return false;
  if (node.is("Cast")) skip_widening(context, node);
  const ValueId same = returned_input(context, node);
  if (same == kAbsent) return false;
  return context.bypass(node, same) ||
         (node.is("Identity") && context.editor.is_output(node.output()) && pass_name_back(context, node));
}

}  // namespace onnxq
