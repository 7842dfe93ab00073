#include "summaries.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "base/choices.h"
#include "base/text.h"
#include "options/modes.h"
#include "table.h"

namespace onnxq {
namespace {

using ModeNames = std::vector<std::string_view>;

// The weights that stay as they were, largest first within each reason and set of modes.
std::string kept_text(const ModelReport& model) {
  constexpr std::size_t kMostNamed = 5;
  std::map<std::tuple<std::string, std::string, std::uint64_t>, ModeNames> modes_of;
  for (const VariantReport& variant : model.variants) {
    for (const KeptWeight& kept : variant.kept)
      modes_of[{kept.reason, kept.name, kept.bytes}].push_back(mode_name(variant.mode));
  }
  std::map<std::string, std::vector<KeptWeight>> groups;
  for (const auto& [key, modes] : modes_of) {
    const auto& [reason, name, bytes] = key;
    groups[formatted("left in float in {}: {}", joined(modes), printable(reason))].push_back({name, bytes, reason});
  }
  std::string text;
  for (auto& [heading, weights] : groups) {
    std::ranges::stable_sort(weights, std::greater(), &KeptWeight::bytes);
    text += formatted("  {}\n", heading);
    std::uint64_t unnamed_bytes = 0;
    for (std::size_t index = 0; index < weights.size(); ++index) {
      if (index < kMostNamed) {
        text += formatted("  {:>10}  {}\n", human_bytes(weights[index].bytes), quote(weights[index].name));
      } else {
        unnamed_bytes += weights[index].bytes;
      }
    }
    if (weights.size() > kMostNamed) {
      text += formatted("  {:>10}  in {} more, which --json lists\n", human_bytes(unnamed_bytes),
                        weights.size() - kMostNamed);
    }
  }
  return text;
}

// For any report that has node counts and fusions.
template <typename Report>
std::string optimization_text(const Report& report) {
  std::vector<std::string> fused;
  std::string left;
  for (const Fusion& fusion : report.fusions) {
    const std::string what = formatted("{} {}", fusion.count, printable(fusion.pattern));
    if (fusion.reason.empty()) {
      fused.push_back(what);
    } else {
      left += formatted("  not fused: {}: {}\n", what, printable(fusion.reason));
    }
  }
  if (fused.empty() && report.nodes == report.optimized_nodes) return left;
  return formatted("  optimized from {} to {}\n{}{}", report.nodes, counted(report.optimized_nodes, "node"),
                   fused.empty() ? "" : formatted("  fused: {}\n", joined(fused)), left);
}

std::string with_data_files(const std::filesystem::path& path, std::size_t data_files) {
  return printable_path(path) + (data_files == 0 ? "" : formatted(" + {}", counted(data_files, "data file")));
}

std::string shape_text(const std::optional<std::vector<AxisInfo>>& shape) {
  if (!shape) return "any shape";
  std::vector<std::string> axes;
  for (const AxisInfo& axis : *shape) {
    const std::string unfixed = axis.symbol.empty() ? "?" : axis.symbol;
    axes.push_back(axis.size >= 0 ? std::to_string(axis.size) : unfixed);
  }
  return formatted("[{}]", joined(axes));
}

std::string ports_text(std::string_view title, std::span<const PortInfo> ports) {
  constexpr std::size_t kMostShown = 12;  // A decoder has four ports for each layer's cache.
  std::vector<Row> rows;
  for (const PortInfo& port : ports.first(std::min(ports.size(), kMostShown))) {
    rows.push_back({port.name, port.type, shape_text(port.shape)});
  }
  const std::size_t hidden = ports.size() - rows.size();
  return formatted("\n{}\n{}{}", title, rows.empty() ? "  none\n" : table_text(rows, "<<<"),
                   hidden > 0 ? formatted("  and {} more, which --json lists\n", hidden) : "");
}

std::string operators_text(std::span<const OperatorCount> operators) {
  constexpr std::size_t kLineWidth = 80;
  std::string text;
  std::string line = " ";
  for (const OperatorCount& op : operators) {
    const std::string item = formatted(" {} {}{}", printable(op.name), op.count, &op == &operators.back() ? "" : ",");
    if (line.size() > 1 && line.size() + item.size() > kLineWidth) text += std::exchange(line, " ") + '\n';
    line += item;
  }
  return text + (operators.empty() ? "  none" : line) + '\n';
}

std::string groups_text(std::string_view title, std::span<const TensorGroup> groups, std::uint64_t total) {
  constexpr std::size_t kMostShown = 8;
  std::vector<Row> rows;
  for (const TensorGroup& group : groups.first(std::min(groups.size(), kMostShown))) {
    rows.push_back({human_bytes(group.bytes), percentage(group.bytes, total),
                    group.name.empty() ? "(unread)" : group.name, counted(group.tensors, "tensor")});
  }
  return formatted("\n{}\n{}", title, table_text(rows, ">><<"));
}

std::string largest_text(std::span<const TensorInfo> tensors) {
  std::vector<Row> rows;
  for (const TensorInfo& tensor : tensors) {
    std::vector<AxisInfo> shape;
    shape.reserve(tensor.shape.size());
    for (const std::int64_t size : tensor.shape) shape.push_back({size, {}});
    rows.push_back({human_bytes(tensor.bytes), tensor.type, shape_text(shape), tensor.reader, tensor.name});
  }
  return "\nLargest tensors\n" + table_text(rows, "><<<<");
}

}  // namespace

std::string summary_text(const QuantizeReport& report) {
  std::string text;
  std::size_t variants = 0;
  std::uint64_t bytes = 0;
  for (const ModelReport& model : report.models) {
    std::vector<Row> rows;
    for (const VariantReport& variant : model.variants) {
      rows.push_back({std::string(mode_name(variant.mode)), human_bytes(variant.bytes),
                      percentage(variant.bytes, model.input_bytes),
                      with_data_files(variant.path, variant.data_files.size())});
      ++variants;
      bytes += variant.bytes;
    }
    text += formatted("{}  {}\n{}{}\n", printable_path(model.input), human_bytes(model.input_bytes),
                      table_text(rows, "<>><"), optimization_text(model) + kept_text(model));
  }
  std::string outputs = variants == 0 ? counted(report.models.size(), "float model")
                                      : formatted("{} ({})", counted(variants, "variant"), human_bytes(bytes));
  if (!report.config.empty()) outputs += " and " + printable_path(report.config);
  return text + (report.dry_run ? formatted("Dry run: would write {}\n", outputs)
                                : formatted("Wrote {} in {:.2f} s\n", outputs, report.seconds));
}

std::string summary_text(const OptimizeReport& report) {
  std::string text;
  std::uint64_t bytes = 0;
  for (const OptimizedModel& model : report.models) {
    const std::string changes = optimization_text(model);
    text += formatted("{}  {}\n  {}  {}\n{}\n", printable_path(model.input), human_bytes(model.input_bytes),
                      with_data_files(model.path, model.data_files.size()), human_bytes(model.bytes),
                      changes.empty() ? formatted("  {}, as before\n", counted(model.nodes, "node")) : changes);
    bytes += model.bytes;
  }
  const std::string outputs = formatted("{} ({})", counted(report.models.size(), "model"), human_bytes(bytes));
  return text + (report.dry_run ? formatted("Dry run: would write {}\n", outputs)
                                : formatted("Wrote {} in {:.2f} s\n", outputs, report.seconds));
}

std::string summary_text(const InspectReport& report) {
  std::vector<std::string> opsets;
  opsets.reserve(report.opsets.size());
  for (const OpsetInfo& opset : report.opsets)
    opsets.push_back(formatted("{} {}", printable(opset.domain), opset.version));
  std::string text = formatted("{}  {}\n  IR version {}; opset {}\n  {}, {}, {}\n",
                               with_data_files(report.path, report.data_files.size()), human_bytes(report.bytes),
                               report.ir_version, joined(opsets), counted(report.nodes, "node"),
                               counted(report.subgraphs, "subgraph"), counted(report.functions, "function"));
  text += ports_text("Inputs", report.inputs) + ports_text("Outputs", report.outputs);
  text += "\nOperators\n" + operators_text(report.operators);
  text += "\nQuantized operators\n" + operators_text(report.quantized_operators);
  if (const std::string changes = optimization_text(report); !changes.empty()) {
    text += "\nWhat the optimiser would do for the default target\n" + changes;
  }
  if (report.largest_tensors.empty()) return text;
  return text + groups_text("Bytes by type", report.bytes_by_type, report.bytes) +
         groups_text("Bytes by first reader", report.bytes_by_reader, report.bytes) +
         largest_text(report.largest_tensors);
}

std::string warnings_text(const OptimizeReport& report) {
  std::string text;
  for (const std::string& warning : report.warnings) text += formatted("warning: {}\n", printable(warning));
  for (const OptimizedModel& model : report.models) {
    for (const std::string& warning : model.warnings) {
      text += formatted("warning: {}: {}\n", printable_path(model.input), printable(warning));
    }
  }
  return text;
}

std::string warnings_text(const QuantizeReport& report) {
  std::string text;
  for (const std::string& warning : report.warnings) text += formatted("warning: {}\n", printable(warning));
  std::map<std::pair<std::string, ModeNames>, std::vector<std::string>> models_of;
  for (const ModelReport& model : report.models) {
    std::map<std::string, ModeNames> modes_of;
    for (const VariantReport& variant : model.variants) {
      for (const std::string& warning : variant.warnings) modes_of[warning].push_back(mode_name(variant.mode));
    }
    for (const auto& [warning, modes] : modes_of) {
      // The parts of a pipeline differ only in their folders.
      const bool is_ambiguous = std::ranges::count(report.models, model.input.filename(),
                                                   [](const ModelReport& other) { return other.input.filename(); }) > 1;
      models_of[{warning, modes}].push_back(printable_path(is_ambiguous ? model.input : model.input.filename()));
    }
  }
  for (const auto& [key, models] : models_of) {
    const bool is_general = models.size() > 1 && models.size() == report.models.size();
    text += formatted("warning: {} ({}): {}\n", is_general ? "every model" : joined(models), joined(key.second),
                      printable(key.first));
  }
  return text;
}

}  // namespace onnxq
