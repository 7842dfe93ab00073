#include "lower/node_names.h"

#include <string>
#include <unordered_set>
#include <vector>

#include "base/text.h"

namespace onnxq {

void name_gathers_and_slices(ModelGraph& model) {
  constexpr std::string_view kStem = "part_";
  std::vector<Node*> unnamed;
  std::unordered_set<std::string_view> taken;
  for_each_node(model.graph, [&](Node& node) {
    if (node.name.starts_with(kStem)) taken.insert(node.name);
    if (node.name.empty() && (node.is("Gather") || node.is("Slice"))) unnamed.push_back(&node);
  });
  std::size_t number = 0;
  for (Node* node : unnamed) {
    while (node->name.empty() || taken.contains(node->name)) node->name = formatted("{}{}", kStem, number++);
  }
}

}  // namespace onnxq
