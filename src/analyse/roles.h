#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/graph.h"

namespace onnxq {

// What an operator does with one of its inputs, which decides whether and how a constant there may be rounded.
enum class Role : std::uint8_t {
  kProduct,    // The matrix on the right of a MatMul or Gemm.
  kLookup,     // The table of a Gather of whole rows.
  kConv,       // The filters of a Conv.
  kLstm,       // W or R of an LSTM.
  kAttention,  // The merged projections of a com.microsoft Attention.
  kExperts,    // The stacked matrices of a com.microsoft MoE.
  kLinear,     // The coefficients of any other sum of products.
  kTerm,       // An operand whose small errors stay small, such as a table of positions that is added.
  kMoved,      // The values are only rearranged: what reads the outputs decides.
  kShapeOnly,  // The values are not read.
  kExact,      // A bound, a divisor, an index, or the input of an operator that onnxq does not know.
};

Role role_of(const Node& node, std::size_t input);

// Whether the role is one that only learned weights have.
inline bool is_learned(Role role) { return role <= Role::kLinear; }

}  // namespace onnxq
