#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "passes/pass_context.h"

namespace onnxq {

// Within one walk: a node that computes what an earlier one of its graph does gives way to that one.
class CommonSubexpressions {
 public:
  explicit CommonSubexpressions(PassContext& context) : context_(context) {}

  // Returns whether the node is gone.
  bool merge(const Node& node);

 private:
  PassContext& context_;
  // Most nodes are the first to have their newest input, and that is found without a miss of the cache.
  std::vector<const Node*> by_newest_input_;
  std::unordered_map<std::uint64_t, const Node*> by_hash_;  // The others.
};

}  // namespace onnxq
