#include "analyse/roles.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace onnxq {
namespace {

struct Rule {
  std::string_view op_type;
  std::size_t first_input;
  std::size_t last_input;
  Role role;
};

constexpr std::size_t kAny = SIZE_MAX;

// An input without a row is kExact.
constexpr auto kStandardRules = std::to_array<Rule>({
    {"MatMul", 0, 0, Role::kLinear},
    {"MatMul", 1, 1, Role::kProduct},
    {"Gemm", 0, 0, Role::kLinear},
    {"Gemm", 1, 1, Role::kProduct},
    {"Gemm", 2, 2, Role::kTerm},
    {"Gather", 0, 0, Role::kLookup},
    {"Conv", 0, 0, Role::kTerm},
    {"Conv", 1, 1, Role::kConv},
    {"Conv", 2, 2, Role::kTerm},
    {"ConvTranspose", 0, 0, Role::kTerm},
    {"ConvTranspose", 1, 1, Role::kLinear},
    {"ConvTranspose", 2, 2, Role::kTerm},
    {"DeformConv", 1, 1, Role::kLinear},
    {"LSTM", 1, 2, Role::kLstm},
    {"GRU", 1, 2, Role::kLinear},
    {"RNN", 1, 2, Role::kLinear},
    {"Einsum", 0, kAny, Role::kLinear},
    {"Attention", 0, 2, Role::kTerm},
    {"Add", 0, 1, Role::kTerm},
    {"Sub", 0, 1, Role::kTerm},
    {"Mul", 0, 1, Role::kTerm},
    {"Div", 0, 0, Role::kTerm},
    {"Sum", 0, kAny, Role::kTerm},
    {"Mean", 0, kAny, Role::kTerm},
    {"PRelu", 0, 1, Role::kTerm},
    {"ReduceSum", 0, 0, Role::kTerm},
    {"ReduceMean", 0, 0, Role::kTerm},
    {"LayerNormalization", 0, 2, Role::kTerm},
    {"RMSNormalization", 0, 1, Role::kTerm},
    {"LpNormalization", 0, 0, Role::kTerm},
    {"Identity", 0, 0, Role::kMoved},
    {"Dropout", 0, 0, Role::kMoved},
    {"Neg", 0, 0, Role::kMoved},
    {"Transpose", 0, 0, Role::kMoved},
    {"Reshape", 0, 0, Role::kMoved},
    {"Flatten", 0, 0, Role::kMoved},
    {"Squeeze", 0, 0, Role::kMoved},
    {"Unsqueeze", 0, 0, Role::kMoved},
    {"Expand", 0, 0, Role::kMoved},
    {"Tile", 0, 0, Role::kMoved},
    {"Slice", 0, 0, Role::kMoved},
    {"Split", 0, 0, Role::kMoved},
    {"Pad", 0, 0, Role::kMoved},
    {"Resize", 0, 0, Role::kMoved},
    {"Trilu", 0, 0, Role::kMoved},
    {"GatherElements", 0, 0, Role::kMoved},
    {"GatherND", 0, 0, Role::kMoved},
    {"Concat", 0, kAny, Role::kMoved},
    {"Where", 1, 2, Role::kMoved},
    {"Shape", 0, 0, Role::kShapeOnly},
    {"Size", 0, 0, Role::kShapeOnly},
    {"CastLike", 1, 1, Role::kShapeOnly},
});

constexpr auto kMicrosoftRules = std::to_array<Rule>({
    {"Attention", 1, 1, Role::kAttention},
    {"EmbedLayerNormalization", 2, 4, Role::kLinear},
    {"MoE", 2, 2, Role::kExperts},
    {"MoE", 4, 4, Role::kExperts},
    {"MoE", 6, 6, Role::kExperts},
    {"MultiHeadAttention", 0, 3, Role::kTerm},
    {"MultiHeadAttention", 5, 7, Role::kTerm},
    {"RotaryEmbedding", 0, 0, Role::kTerm},
    {"RotaryEmbedding", 2, 3, Role::kTerm},
    {"SkipLayerNormalization", 0, 4, Role::kTerm},
    {"SkipSimplifiedLayerNormalization", 0, 3, Role::kTerm},
    {"FusedMatMul", 0, 1, Role::kLinear},
    {"FusedGemm", 0, 1, Role::kLinear},
    {"FusedConv", 1, 1, Role::kLinear},
});

}  // namespace

Role role_of(const Node& node, std::size_t input) {
  if (node.is("Cast")) {
    const auto to = static_cast<ElementType>(node.int_or("to", 0));
    return is_float_or_half(to) || to == ElementType::kDouble ? Role::kMoved : Role::kExact;
  }
  std::span<const Rule> rules;
  if (node.is_standard()) rules = kStandardRules;
  if (node.domain == kMicrosoftDomain) rules = kMicrosoftRules;
  const auto rule = std::ranges::find_if(rules, [&](const Rule& candidate) {
    return candidate.op_type == node.op_type && candidate.first_input <= input && input <= candidate.last_input;
  });
  return rule == rules.end() ? Role::kExact : rule->role;
}

}  // namespace onnxq
