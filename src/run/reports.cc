#include <cmath>
#include <nlohmann/json.hpp>

#include "formats/json/json.h"
#include "onnxq/onnxq.h"
#include "options/modes.h"

namespace onnxq {
namespace {

template <typename Item, typename Convert>
Json list(const std::vector<Item>& items, const Convert& convert) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json kept_json(const KeptWeight& weight) {
  return Json::object({{"name", weight.name}, {"bytes", weight.bytes}, {"reason", weight.reason}});
}

Json variant_json(const VariantReport& variant) {
  return Json::object({{"mode", mode_name(variant.mode)},
                       {"path", variant.path},
                       {"data_files", variant.data_files},
                       {"bytes", variant.bytes},
                       {"kept", list(variant.kept, kept_json)},
                       {"warnings", variant.warnings},
                       {"has_half_cache", variant.has_half_cache}});
}

Json fusion_json(const Fusion& fusion) {
  return Json::object({{"pattern", fusion.pattern}, {"count", fusion.count}, {"reason", fusion.reason}});
}

Json optimized_json(const OptimizedModel& model) {
  return Json::object({{"input", model.input},
                       {"input_bytes", model.input_bytes},
                       {"path", model.path},
                       {"data_files", model.data_files},
                       {"bytes", model.bytes},
                       {"nodes", model.nodes},
                       {"optimized_nodes", model.optimized_nodes},
                       {"fusions", list(model.fusions, fusion_json)},
                       {"warnings", model.warnings}});
}

double rounded(double seconds) { return std::round(seconds * 1e6) / 1e6; }

Json model_json(const ModelReport& model) {
  return Json::object({{"input", model.input},
                       {"input_bytes", model.input_bytes},
                       {"variants", list(model.variants, variant_json)},
                       {"nodes", model.nodes},
                       {"optimized_nodes", model.optimized_nodes},
                       {"fusions", list(model.fusions, fusion_json)}});
}

Json axis_json(const AxisInfo& axis) {
  if (axis.size >= 0) return axis.size;
  return axis.symbol.empty() ? Json() : Json(axis.symbol);
}

Json port_json(const PortInfo& port) {
  return Json::object(
      {{"name", port.name}, {"type", port.type}, {"shape", port.shape ? list(*port.shape, axis_json) : Json()}});
}

Json opset_json(const OpsetInfo& opset) { return Json::object({{"domain", opset.domain}, {"version", opset.version}}); }

Json operator_json(const OperatorCount& op) { return Json::object({{"name", op.name}, {"count", op.count}}); }

Json group_json(const TensorGroup& group) {
  return Json::object(
      {{"name", group.name}, {"tensors", group.tensors}, {"elements", group.elements}, {"bytes", group.bytes}});
}

Json tensor_json(const TensorInfo& tensor) {
  return Json::object({{"name", tensor.name},
                       {"type", tensor.type},
                       {"shape", tensor.shape},
                       {"bytes", tensor.bytes},
                       {"reader", tensor.reader}});
}

}  // namespace

std::string to_json(const QuantizeReport& report) {
  return json_text(Json::object({{"models", list(report.models, model_json)},
                                 {"config", report.config},
                                 {"warnings", report.warnings},
                                 {"dry_run", report.dry_run},
                                 {"seconds", rounded(report.seconds)}}),
                   2);
}

std::string to_json(const OptimizeReport& report) {
  return json_text(Json::object({{"models", list(report.models, optimized_json)},
                                 {"warnings", report.warnings},
                                 {"dry_run", report.dry_run},
                                 {"seconds", rounded(report.seconds)}}),
                   2);
}

std::string to_json(const InspectReport& report) {
  return json_text(Json::object({{"path", report.path},
                                 {"data_files", report.data_files},
                                 {"bytes", report.bytes},
                                 {"ir_version", report.ir_version},
                                 {"opsets", list(report.opsets, opset_json)},
                                 {"inputs", list(report.inputs, port_json)},
                                 {"outputs", list(report.outputs, port_json)},
                                 {"nodes", report.nodes},
                                 {"subgraphs", report.subgraphs},
                                 {"functions", report.functions},
                                 {"operators", list(report.operators, operator_json)},
                                 {"quantized_operators", list(report.quantized_operators, operator_json)},
                                 {"bytes_by_type", list(report.bytes_by_type, group_json)},
                                 {"bytes_by_reader", list(report.bytes_by_reader, group_json)},
                                 {"largest_tensors", list(report.largest_tensors, tensor_json)},
                                 {"optimized_nodes", report.optimized_nodes},
                                 {"fusions", list(report.fusions, fusion_json)}}),
                   2);
}

}  // namespace onnxq
