#include "lower/tied_tables.h"

#include <algorithm>
#include <limits>
#include <unordered_map>
#include <vector>

#include "graph/builder.h"

namespace onnxq {
namespace {

// A stored matrix, or its transpose.
struct View {
  ValueId stored = kAbsent;
  bool is_transposed = false;
};

struct Table {
  std::vector<const Node*> lookups;
  std::vector<const Node*> products;
};

bool swaps_axes(const Node& node) {
  const Attribute* order = node.attribute("perm");
  return node.is("Transpose") && (order == nullptr || order->ints == Dims{1, 0});
}

// Gather(rows, indices) -> Reshape(Transpose(Reshape(Gather(columns, indices, axis=1)))), for indices of any rank.
void look_up_columns(Editor& editor, const Node& lookup, ValueId columns, std::int64_t width) {
  Builder builder(editor, lookup);
  const ValueId picked = builder.op("Gather", {columns, lookup.input(1)}, {int_attribute("axis", 1)});
  const ValueId leading = builder.slice(builder.op("Shape", {picked}), 0, 1, std::numeric_limits<std::int32_t>::max());
  const ValueId shape = builder.op("Concat", {leading, builder.list({width})}, {int_attribute("axis", 0)});
  const ValueId rows = builder.transpose(builder.op("Reshape", {picked, builder.list({width, -1})}));
  builder.finish(builder.op("Reshape", {rows, shape}), lookup.output(), lookup.name);
}

class Sharer {
 public:
  explicit Sharer(ModelGraph& model) : editor_(model) {
    for (const Initializer& initializer : model.graph.initializers) {
      const TensorPtr& tensor = editor_.constant(initializer.value);
      if (tensor && tensor->rank() == 2 && tensor->elements() > 0 && is_float_or_half(tensor->type)) {
        views_[initializer.value] = {initializer.value};
        matrices_.push_back(initializer.value);
      }
    }
  }

  void apply() && {
    editor_.walk([&](const Node& node) { note(node); });
    for (const ValueId stored : matrices_) share(stored, tables_[stored]);
    editor_.finish();
  }

 private:
  void note(const Node& node) {
    const auto found = views_.find(node.input(node.is("MatMul") ? 1 : 0));
    if (found == views_.end() || node.output() == kAbsent) return;
    const View view = found->second;
    if (node.is("MatMul")) tables_[view.stored].products.push_back(&node);
    if (node.is("Gather") && node.int_or("axis", 0) == 0 && !editor_.constant(node.input(1))) {
      tables_[view.stored].lookups.push_back(&node);
    }
    if (node.is("Identity")) views_[node.output()] = view;
    if (swaps_axes(node)) views_[node.output()] = {view.stored, !view.is_transposed};
  }

  void share(ValueId stored, const Table& table) {
    if (table.lookups.empty() || table.products.empty()) return;
    const bool transposed = views_.at(table.products.front()->input(1)).is_transposed;
    const auto reads = [&](std::size_t input, bool is_transposed) {
      return [=, this](const Node* node) {
        return views_.at(node->input(input)).is_transposed == is_transposed &&
               editor_.is_visible(stored, Editor::graph_of(*node));
      };
    };
    if (!std::ranges::all_of(table.products, reads(1, transposed)) ||
        !std::ranges::all_of(table.lookups, reads(0, !transposed))) {
      return;
    }
    const ModelGraph& model = editor_.model();
    const std::int64_t width = editor_.constant(stored)->dims[transposed ? 1 : 0];
    Builder prologue(editor_, editor_.start_of(model.graph), model.values.name(stored));
    const ValueId columns = transposed ? prologue.transpose(stored) : stored;
    for (const Node* product : table.products) {
      const ValueId old = product->input(1);
      editor_.set_input(*product, 1, columns);
      editor_.erase_unused(old);
    }
    for (const Node* lookup : table.lookups) {
      const ValueId old = lookup->input(0);
      look_up_columns(editor_, *lookup, columns, width);
      editor_.erase_unused(old);
    }
  }

  Editor editor_;
  std::vector<ValueId> matrices_;
  std::unordered_map<ValueId, View> views_;
  std::unordered_map<ValueId, Table> tables_;
};

}  // namespace

void share_tied_tables(ModelGraph& model) { Sharer(model).apply(); }

}  // namespace onnxq
