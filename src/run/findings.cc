#include "run/findings.h"

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "lower/newer_opset.h"
#include "options/target.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kLargeMatrixBytes = 16'000;
constexpr std::uint64_t kLargeVectorBytes = 1'000'000;

std::string reason_for(const Tensor& tensor, const RewriteContext& context) {
  if (!is_float_or_half(tensor.type))
    return formatted("it is {}, which onnxq does not quantize", element_name(tensor.type));
  if (const auto given = context.kept_reasons.find(tensor.bytes.get()); given != context.kept_reasons.end())
    return given->second;
  if (context.pinned.contains(tensor.bytes.get())) return "a pattern or a recipe says so";
  return context.settings.compat ? "the Transformers.js script leaves it so"
                                 : "it is part of an operator that onnxq passes through";
}

}  // namespace

std::uint64_t count_nodes(const ModelGraph& model) {
  std::uint64_t count = 0;
  const auto add = [&](const Graph& graph) { count += graph.nodes.size(); };
  for_each_graph(model.graph, add);
  for (const Function& function : model.functions) for_each_graph(function.body, add);
  return count;
}

std::vector<KeptWeight> find_kept_weights(const ModelGraph& variant, const RewriteContext& context) {
  std::vector<KeptWeight> kept;
  for_each_tensor(variant, [&](const std::string& name, const Tensor& tensor) {
    const bool is_wide = tensor.type == ElementType::kFloat || tensor.type == ElementType::kDouble ||
                         tensor.type == ElementType::kBfloat16 ||
                         (tensor.type == ElementType::kHalf && !context.settings.computes_in_half());
    const bool is_large = tensor.byte_size() >= (is_vector(tensor) ? kLargeVectorBytes : kLargeMatrixBytes);
    if (is_wide && is_large && tensor.bytes) kept.push_back({name, tensor.byte_size(), reason_for(tensor, context)});
  });
  std::ranges::stable_sort(kept, std::greater<>(), &KeptWeight::bytes);
  return kept;
}

std::vector<std::string> target_warnings(const ModelGraph& variant, const Settings& settings, bool has_data_files) {
  const TargetTraits& target = traits(settings.target);
  std::vector<std::string> warnings;
  if (variant.ir_version > target.highest_ir_version || variant.opset() > target.highest_opset) {
    warnings.push_back(
        formatted("the model has IR version {} and opset {}, but some runtimes of target {} load at most {} and {}; "
                  "export it with an older opset to reach them",
                  variant.ir_version, variant.opset(), target.name, target.highest_ir_version, target.highest_opset));
  }
  if (has_data_files && !target.loads_external_data) {
    warnings.push_back(formatted("the model needs data files, which target {} does not load", target.name));
  }

  const auto has = [&](std::string_view op_type) {
    bool found = false;
    for_each_node(variant.graph, [&](const Node& node) { found = found || node.op_type == op_type; });
    return found;
  };
  if (target.runs_in_wasm && has("MatMulNBits")) {
    warnings.emplace_back(
        "in WebAssembly, MatMulNBits decodes 18 to 30 times slower than float; there use q8 or --target wasm");
  }
  bool lacks_level = false;
  for_each_node(variant.graph, [&](const Node& node) {
    lacks_level = lacks_level || (node.is_microsoft("MatMulNBits") && node.attribute("accuracy_level") == nullptr);
  });
  if (lacks_level && settings.accuracy_level) {
    warnings.emplace_back(
        "some float16 MatMulNBits nodes have no accuracy level, since level 4 would make them wrong on the CPU");
  }
  if (has("MatMulBnb4"))
    warnings.emplace_back("MatMulBnb4 decodes about 10 times slower than float on every CPU runtime; q4 is faster");
  if (target.is_standard() && variant.opset() < kOpsetWithBlocks && !settings.is_eight_bit() &&
      settings.mode != Mode::kFp16) {
    warnings.push_back(
        formatted("blocks in DequantizeLinear need opset {}, and onnxq cannot move this model there from {}; export it "
                  "with a newer one",
                  kOpsetWithBlocks, variant.opset()));
  }
  if (target.only_wasm && has("MatMulInteger")) {
    warnings.emplace_back(
        "in WebAssembly, MatMulInteger is about twice as fast as float on many rows, but 2.6 times slower on one, as "
        "in decoding");
  }
  if (target.runs_in_wasm && settings.mode == Mode::kFp16 && settings.target != Target::kTjs4 &&
      (has("MatMul") || has("Gemm"))) {
    warnings.emplace_back("without WebGPU, Transformers.js 3 runs float16 up to 8 times slower than float");
  }
  return warnings;
}

bool has_quantized_products(const ModelGraph& variant) {
  bool found = false;
  for_each_node(variant.graph, [&](const Node& node) {
    found = found || node.is("MatMulInteger") || node.is_microsoft("MatMulNBits") || node.is_microsoft("MatMulBnb4");
  });
  return found;
}

bool mostly_unpacks(const AnalysedModel& analysed, const Plan& plan) {
  std::int64_t total = 0;
  std::int64_t unpacked = 0;
  for (std::size_t index = 0; index < plan.decisions.size(); ++index) {
    const Weight& weight = analysed.weights[index];
    total += weight.tensor->elements();
    if (plan.decisions[index].scheme.weight_only && !weight.is_only_looked_up()) unpacked += weight.tensor->elements();
  }
  return unpacked * 2 > total;
}

}  // namespace onnxq
