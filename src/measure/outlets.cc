#include "measure/outlets.h"

#include "graph/builder.h"
#include "graph/types.h"

namespace onnxq {
namespace {

constexpr const char* kStem = "onnxq.observed";
// Before it, both branches of an If must give the same shapes, so neither can have outputs of its own.
constexpr std::int64_t kOpsetWithUnlikeBranches = 11;

}  // namespace

std::vector<Outlets::Branch> Outlets::branches(const Node& node) {
  std::vector<Branch> found;
  if (!is_sound_if(node) || editor_.model().opset() < kOpsetWithUnlikeBranches) return found;
  for (const char* name : {"then_branch", "else_branch"}) {
    const Attribute* attribute = node.attribute(name);
    if (attribute == nullptr || attribute->graphs.size() != 1) return {};
    owners_[&attribute->graphs.front()] = &node;
    found.push_back({name, &attribute->graphs.front()});
  }
  return found;
}

ValueId Outlets::expose(ValueId value) {
  for (const Graph* home = editor_.home(value); home != &editor_.model().graph; home = editor_.home(value)) {
    const Node& owner = *owners_.at(home);
    for_each_subgraph(owner, [&](const Graph& branch) {
      const ValueId shown = &branch == home
                                ? value
                                : Builder(editor_, editor_.end_of(branch), kStem)
                                      .op("Constant", {}, {tensor_attribute("value", make_floats({0}, {}))});
      editor_.add_output(branch, float_port(shown));
    });
    value = editor_.new_value(kStem);
    editor_.set_output(owner, owner.outputs.size(), value);
  }
  editor_.add_output(editor_.model().graph, float_port(value));
  return value;
}

ValueInfo float_port(ValueId value) { return {.value = value, .type = ValueType{.element = ElementType::kFloat}}; }

Attribute cast_to(ElementType type) { return int_attribute("to", static_cast<std::int64_t>(type)); }

}  // namespace onnxq
