// Multiplying a product's input by its inverse factors costs a node, unless the norm or the product before it can do
// that.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/usage.h"

namespace onnxq {

struct Fold {
  std::vector<Use> constants;         // The gain, and any bias. Each is a float32 vector.
  std::vector<const Node*> products;  // Everything that reads the result's values.
};

// Empty unless `input` ends in a gain and a bias over `depth` channels, and all readers of that satisfy `is_alike`.
std::optional<Fold> find_fold(const Usage& usage, ValueId input, std::int64_t depth,
                              const std::function<bool(const Use&)>& is_alike);

struct ProductFold {
  const Node* product = nullptr;
  std::optional<Use> bias;  // A float32 vector that is added to its result.
};

// The product whose channels reach `input` in proportion, through a gate or a rectifier, and reach nothing else.
std::optional<ProductFold> find_product_fold(const Usage& usage, ValueId input, std::int64_t depth);

}  // namespace onnxq
