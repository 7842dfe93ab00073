// The part of a main graph that can compute in 8-bit integers with fixed ranges.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "analyse/weights.h"
#include "graph/usage.h"

namespace onnxq {

// A node that runtimes fuse, with those after it that it absorbs, into one integer kernel.
struct IntegerNode {
  const Node* node = nullptr;
  const Node* norm = nullptr;  // A BatchNormalization whose constants go into the weight and the bias.
  ValueId output = kAbsent;    // After the norm and any Relu or Clip. Absent for a product, whose result stays float.
  bool keeps_range = false;    // It only picks among the values of its input.

  // For a convolution or a product.
  TensorPtr weight;
  Channels channels;
  TensorPtr bias;  // Null if there is none.

  // Those that vary.
  std::span<const ValueId> inputs() const;
  // `output` if there is one, and the other parts of a Split.
  std::span<const ValueId> outputs() const;
};

// Empty unless the node is a Conv, or with `products` a MatMul or Gemm, whose float32 weight and bias are constants.
std::optional<IntegerNode> as_weighted_node(const Usage& usage, const Node& node, bool products);

// `weighted`, and the nodes on the ways between them that have integer kernels and that `allows`, in the graph's order.
std::vector<IntegerNode> find_integer_region(const Graph& graph, const Usage& usage,
                                             const std::vector<IntegerNode>& weighted,
                                             const std::function<bool(const IntegerNode&)>& allows);

}  // namespace onnxq
