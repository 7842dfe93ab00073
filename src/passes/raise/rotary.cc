// x * cos + Concat(-x[..., half:], x[..., :half]) * sin, and then a Concat with the channels that do not turn.
#include <algorithm>
#include <optional>

#include "encode/stored_values.h"
#include "graph/pattern.h"
#include "graph/raised.h"
#include "graph/shape_rules.h"
#include "passes/rules.h"

namespace onnxq {
namespace {

using namespace pattern;

constexpr std::string_view kName = "rotary embedding";
constexpr int kMostSteps = 12;
// A table of angles is read to compare its halves. This is as much as 128,000 positions of 128 channels take.
constexpr std::int64_t kLargestTable = std::int64_t{1} << 24;

enum Slot : std::uint8_t { kX, kCos, kSin, kUpper, kLower, kTurned };

bool joins_last_axis(Shapes& shapes, const Node& concat) {
  const std::int64_t axis = concat.int_or("axis", 0);
  return concat.inputs.size() == 2 && (axis == -1 || (axis >= 0 && axis == shapes.rank(concat.output()) - 1));
}

// Whether the Slice takes these channels, and all of the other axes.
bool takes_channels(Shapes& shapes, const Node& slice, std::int64_t start, std::int64_t length) {
  const auto cuts = cuts_of(shapes, slice);
  if (!cuts || cuts->empty()) return false;
  SymbolicShape lengths = *shapes.shape(slice.input(0));
  lengths.back() = {length};
  return cuts->back().start == Size{start} && std::ranges::equal(*cuts, lengths, {}, &Cut::length) &&
         std::ranges::all_of(*cuts, [](const Cut& cut) { return cut.step == 1; });
}

bool has_equal_halves(const Tensor& table) {
  if (!table.bytes || table.type != ElementType::kFloat || table.elements() > kLargestTable) return false;
  std::vector<float> row(table.dims.back());
  const auto middle = row.begin() + std::ssize(row) / 2;
  for (std::int64_t first = 0; first < table.elements(); first += std::ssize(row)) {
    read_floats(table, first, row);
    if (!std::equal(row.begin(), middle, middle)) return false;
  }
  return true;
}

// Whether the node makes each row of the last axis from one whole row of its first input, all elements alike.
bool keeps_rows(Shapes& shapes, const Node& node) {
  const std::string_view op = node.op_type;
  if (!node.is_standard() || shapes.fixed_size(node.input(0), -1) != shapes.fixed_size(node.output(), -1)) return false;
  if (op == "Gather") return node.int_or("axis", 0) == 0 && shapes.rank(node.input(0)) > 1;
  if (op == "Mul") return shapes.number(node.input(1)).has_value();
  if (op == "Slice") {
    const auto cuts = cuts_of(shapes, node);
    return cuts && cuts->back().step == 1;
  }
  return op == "Cos" || op == "Sin" || op == "Cast" || op == "Unsqueeze" || op == "Squeeze" || op == "Reshape" ||
         op == "Expand" || op == "Identity";
}

bool has_equal_halves(PassContext& context, ValueId value) {
  for (int step = 0; step < kMostSteps; ++step) {
    if (const TensorPtr& table = context.editor.constant(value)) return has_equal_halves(*table);
    const Node* node = context.editor.producer(value);
    if (node == nullptr) return false;
    if (node->is("Concat")) return joins_last_axis(context.shapes, *node) && node->input(0) == node->input(1);
    if (!keeps_rows(context.shapes, *node)) return false;
    value = node->input(0);
  }
  return false;
}

bool suits_as_angles(PassContext& context, ValueId table, const SymbolicShape& x) {
  const SymbolicShape* shape = context.shapes.shape(table);
  if (shape == nullptr || shape->empty() || shape->size() > 4 || shape->back() != x.back()) return false;
  SymbolicShape axes = *shape;
  axes.insert(axes.begin(), 4 - axes.size(), Size{1});
  const auto fits = [&](std::size_t axis) { return x[axis] != Size{1} || axes[axis] == Size{1}; };
  return axes[1] == Size{1} && fits(0) && fits(2) && has_equal_halves(context, table);
}

bool emit(PassContext& context, const Node& node, std::vector<ValueId> inputs, std::int64_t turned) {
  Builder builder(context.editor, node);
  return context.replace(
      node, builder,
      builder.op(raised::kRotary, std::move(inputs), {int_attribute("turned", turned)}, raised::kDomain));
}

bool raise(PassContext& context, const Match& found) {
  Shapes& shapes = context.shapes;
  const ValueId x = found[kX];
  const std::int64_t width = shapes.fixed_size(x, -1);
  if (shapes.type(x) != ElementType::kFloat) return context.decline(kName, kNotFloat32);
  if (shapes.rank(x) != 4 || shapes.fixed_size(x, 1) <= 0 || width <= 0 || width % 2 != 0)
    return context.decline(kName, "its input is not known to be [batch, heads, steps, width]");
  const auto node = [&](Slot slot) -> const Node& { return *context.editor.producer(found[slot]); };
  if (!joins_last_axis(shapes, node(kTurned)) || !takes_channels(shapes, node(kLower), 0, width / 2) ||
      !takes_channels(shapes, node(kUpper), width / 2, width / 2))
    return context.decline(kName, "it does not pair the two halves of the last axis");
  if (!suits_as_angles(context, found[kCos], *shapes.shape(x)) ||
      !suits_as_angles(context, found[kSin], *shapes.shape(x)))
    return context.decline(kName, "its angles are not known to be the same for all heads and both halves");
  if (const auto reason = context.objection_to_fusing(found.nodes); !reason.empty())
    return context.decline(kName, reason);
  return emit(context, *found.nodes.front(), {x, found[kCos], found[kSin]}, width);
}

bool join_still_channels(PassContext& context, const Node& concat) {
  const Node* rotary = context.maker(concat.input(0), concat);
  if (!raised::is(rotary, raised::kRotary) || !joins_last_axis(context.shapes, concat) ||
      !context.is_private(rotary->output(), concat))
    return false;
  const Node* turning = context.made_by(rotary->input(0), "Slice", concat);
  const Node* still = context.made_by(concat.input(1), "Slice", concat);
  if (turning == nullptr || still == nullptr || turning->input(0) != still->input(0)) return false;
  const ValueId x = still->input(0);
  const std::int64_t turned = rotary->int_or("turned", 0);
  return takes_channels(context.shapes, *turning, 0, turned) &&
         takes_channels(context.shapes, *still, turned, context.shapes.fixed_size(x, -1) - turned) &&
         emit(context, concat, {x, rotary->input(1), rotary->input(2)}, turned);
}

}  // namespace

bool raise_rotary(PassContext& context, const Node& node) {
  static const Pattern kRotary = [] {
    const Pattern x = any(kX);
    const Pattern turned =
        op("Concat", {op("Neg", {named(kUpper, op("Slice", {x}))}), named(kLower, op("Slice", {x}))});
    return op("Add", {op("Mul", {x, any(kCos)}), op("Mul", {named(kTurned, turned), any(kSin)})});
  }();
  if (node.is("Concat")) return join_still_channels(context, node);
  const auto found = node.is("Add") ? match(context.shapes, kRotary, node) : std::nullopt;
  return found && raise(context, *found);
}

}  // namespace onnxq
