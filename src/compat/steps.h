// The steps of rewrite_compat().
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compat/script_editor.h"
#include "graph/graph.h"

namespace onnxq::compat {

// The first opset with DynamicQuantizeLinear.
inline constexpr std::int64_t kIntegerOpset = 11;
// What rewrite_eight_bit() has rules for.
inline constexpr std::array<std::string_view, 7> kEightBitOperators = {
    "MatMul", "Conv", "Gather", "Transpose", "LSTM", "Attention", "EmbedLayerNormalization"};
// Among the chosen operators, this stands for a MatMul whose second input is computed. It is never chosen by default.
inline constexpr std::string_view kComputedMatMul = "MatMul of computed values";

// An operator of the model that would be invalid, or mean something else, in kIntegerOpset. Empty if there is none.
std::string obstacle_to_relabelling(const ModelGraph& model);

// For each value, whether onnx's type inference, which knows no custom operators, leaves it without a type.
std::vector<bool> find_untyped(const ModelGraph& model);

// Gemm(A, B, C) -> Add(MatMul(A, B), C), where alpha and beta are 1 and A is not transposed.
void split_gemms(ScriptEditor& editor);

// Dynamic quantization. Without `integer_ops`, the operators stay in float and read dequantized weights. Returns
// whether anything was quantized.
bool rewrite_eight_bit(ScriptEditor& editor, bool integer_ops);

// MatMul(A, W) -> MatMulNBits or MatMulBnb4.
void rewrite_four_bit(ScriptEditor& editor);

}  // namespace onnxq::compat
