#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <utility>

#include "passes/pass_context.h"

namespace onnxq {

// Folds small constants and arithmetic on shapes, in one walk.
//
// A node whose elements are known is left alone. Its readers are given those elements instead: as a constant, or as
// sizes that are worked out once in each graph, from the first values that have them. The node then has no use.
class ConstantFolder {
 public:
  explicit ConstantFolder(PassContext& context);

  // Turns a Constant node into an initializer. Returns whether the node is gone, or will be once its readers are seen.
  bool absorbs(const Node& node);
  void fold_inputs(const Node& node);
  // Lets later nodes take sizes from the outputs of a node that stays.
  void offer_sizes(const Node& node);

 private:
  struct Source {
    ValueId value = kAbsent;
    std::int64_t axis = 0;
  };
  using Key = std::tuple<const Graph*, ElementType, Dims, Elements>;

  void offer_sizes(ValueId value, const Graph& graph);
  const Source* source_of(Sizes::Unknown unknown, const Graph& graph) const;
  bool can_build(ValueId value, const Graph& graph);
  ValueId folded(ValueId value, const Node& reader);

  // These add nodes unless the graph has the result already. A size is built as a list of one.
  ValueId build(Builder& builder, const Key& key);
  ValueId build_new(Builder& builder, const Key& key);
  ValueId build_size(Builder& builder, Size size);
  ValueId build_list(Builder& builder, Elements elements);

  PassContext& context_;
  std::map<std::pair<const Graph*, Sizes::Unknown>, Source> sources_;
  std::map<Key, ValueId> built_;
};

}  // namespace onnxq
