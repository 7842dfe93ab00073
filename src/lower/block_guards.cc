#include "lower/block_guards.h"

#include <map>
#include <string>
#include <utility>

#include "graph/editor.h"

namespace onnxq {
namespace {

constexpr std::size_t kScales = 2;
constexpr std::size_t kZeroPoints = 3;

bool is_level_four(const Node& node) {
  return node.is_microsoft("MatMulNBits") && node.int_or("accuracy_level", 0) == 4 && node.input(0) != kAbsent;
}

class Guard {
 public:
  explicit Guard(ModelGraph& model) : editor_(model) {}

  void apply() && {
    editor_.walk([&](const Node& node) {
      if (!is_level_four(node)) return;
      const TensorPtr& scales = editor_.constant(node.input(kScales));
      if (scales && scales->type == ElementType::kHalf) guard(node, 0);
      const bool is_in_subgraph = &Editor::graph_of(node) != &editor_.model().graph;
      if (is_in_subgraph && editor_.constant(node.input(kZeroPoints))) guard(node, kZeroPoints);
    });
    editor_.finish();
  }

 private:
  // A Cast has a float16 kernel itself.
  bool needs_guard(ValueId value, const Graph& graph) const {
    const Node* producer = editor_.producer(value);
    return editor_.home(value) != &graph ||
           !(editor_.is_initializer(value) ||
             (producer != nullptr && (producer->is("Cast") || producer->is("Constant"))));
  }

  void guard(const Node& product, std::size_t input) {
    const ValueId value = product.input(input);
    if (!needs_guard(value, Editor::graph_of(product))) return;
    ValueId& guarded = guarded_[{&Editor::graph_of(product), value}];
    if (guarded == kAbsent) {
      const std::string name = editor_.model().values.name(value);
      const ValueId shape = editor_.new_value(name + "_shape");
      guarded = editor_.new_value(name + "_guarded");
      const TensorPtr tensor = editor_.constant(value);
      editor_.insert(Editor::before(product),
                     tensor ? make_node("Constant", {}, {shape}, {tensor_attribute("value", make_int64s(tensor->dims))})
                            : make_node("Shape", {value}, {shape}));
      editor_.insert(Editor::before(product), make_node("Reshape", {value, shape}, {guarded}));
    }
    editor_.set_input(product, input, guarded);
  }

  Editor editor_;
  std::map<std::pair<const Graph*, ValueId>, ValueId> guarded_;  // What a graph reads in place of a value.
};

}  // namespace

void guard_block_products(ModelGraph& model) {
  bool is_needed = false;
  for_each_node(model.graph, [&](const Node& node) { is_needed = is_needed || is_level_four(node); });
  if (is_needed) Guard(model).apply();
}

}  // namespace onnxq
