// Facts about a model that decide what the old script does with it.
#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <unordered_set>

#include "compat/steps.h"

namespace onnxq::compat {
namespace {

struct FormChange {
  std::string_view op_type;
  std::int64_t opset;  // The first in which the older form is invalid or means something else.
};

// From opset 7 to 11. The second group are the experimental operators that opset 10 removed.
constexpr auto kFormChanges = std::to_array<FormChange>({
    {"Scan", 9},      {"Slice", 10},        {"TopK", 10},
    {"Upsample", 10}, {"Clip", 11},         {"OneHot", 11},
    {"Pad", 11},      {"Resize", 11},       {"Scatter", 11},

    {"Affine", 10},   {"ATen", 10},         {"ConstantFill", 10},
    {"Crop", 10},     {"DynamicSlice", 10}, {"GivenTensorFill", 10},
    {"GRUUnit", 10},  {"ImageScaler", 10},  {"ParametricSoftplus", 10},
    {"Scale", 10},    {"ScaledTanh", 10},
});

bool changes_form(const Node& node, std::int64_t opset) {
  if (!node.is_standard()) return false;
  if (node.op_type == "BatchNormalization") return node.attribute("spatial") != nullptr;
  if (node.op_type == "Dropout") return opset < 10 && node.output(1) != kAbsent;  // The mask becomes boolean.
  const auto change = std::ranges::find(kFormChanges, node.op_type, &FormChange::op_type);
  return change != kFormChanges.end() && opset < change->opset;
}

// The input whose type a float output of a standard operator has, if any.
std::optional<std::size_t> type_source(std::string_view op_type) {
  for (const std::string_view own_type : {"Cast", "ConstantOfShape", "If", "Loop", "Scan"}) {
    if (op_type == own_type) return std::nullopt;
  }
  if (op_type == "OneHot") return 2;
  return op_type == "Where" || op_type == "CastLike" || op_type == "DequantizeLinear" ? 1 : 0;
}

}  // namespace

std::string obstacle_to_relabelling(const ModelGraph& model) {
  // A function imports an opset of its own, which must agree with the model's.
  if (!model.functions.empty()) return model.functions.front().name;
  const std::int64_t opset = model.opset();
  std::string obstacle;
  for_each_node(model.graph, [&](const Node& node) {
    if (obstacle.empty() && changes_form(node, opset)) obstacle = node.op_type;
  });
  return obstacle;
}

std::vector<bool> find_untyped(const ModelGraph& model) {
  std::vector<bool> declared(model.values.size());
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const auto* infos : {&graph.value_info, &graph.outputs}) {
      for (const ValueInfo& info : *infos) {
        if (info.type && info.type->element != ElementType::kUndefined) declared[info.value] = true;
      }
    }
  });
  std::unordered_set<std::string_view> typed_domains{"ai.onnx.ml"};
  for (const Function& function : model.functions) typed_domains.insert(function.domain);

  std::vector<bool> untyped(model.values.size());
  for_each_node(model.graph, [&](const Node& node) {
    const std::optional<std::size_t> source = type_source(node.op_type);
    const bool lost =
        node.is_standard() ? source && untyped[node.input(*source)] : !typed_domains.contains(node.domain);
    for (const ValueId output : node.outputs) untyped[output] = lost && output != kAbsent && !declared[output];
  });
  return untyped;
}

}  // namespace onnxq::compat
