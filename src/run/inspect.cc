#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "formats/onnx/reader.h"
#include "lower/optimize.h"
#include "onnxq/onnxq.h"
#include "passes/normalise.h"
#include "repository/file_kinds.h"
#include "run/findings.h"
#include "run/running.h"

namespace onnxq {
namespace {

constexpr std::size_t kLargestShown = 10;

std::string operator_name(const Node& node) {
  return node.is_standard() ? node.op_type : formatted("{}.{}", node.domain, node.op_type);
}

PortInfo describe_port(const ModelGraph& model, const ValueInfo& info) {
  PortInfo port = {model.values.name(info.value), "unknown", std::nullopt};
  if (!info.type) return port;
  constexpr std::array<std::string_view, 4> kContainers = {"sequence<", "optional<", "map<", "sparse<"};
  port.type.clear();
  for (const auto container : info.type->containers) port.type += kContainers.at(static_cast<std::size_t>(container));
  port.type += element_name(info.type->element) + std::string(info.type->containers.size(), '>');
  if (info.type->shape) {
    port.shape.emplace();
    for (const Dimension& axis : *info.type->shape) port.shape->push_back({axis.size, axis.symbol});
  }
  return port;
}

void describe_interface(const ModelGraph& model, InspectReport& report) {
  std::vector<bool> is_stored(model.values.size());
  for (const Initializer& initializer : model.graph.initializers) is_stored[initializer.value] = true;
  for (const ValueInfo& input : model.graph.inputs) {
    if (!is_stored[input.value]) report.inputs.push_back(describe_port(model, input));
  }
  for (const ValueInfo& output : model.graph.outputs) report.outputs.push_back(describe_port(model, output));
}

std::vector<const Graph*> all_graphs(const ModelGraph& model) {
  std::vector<const Graph*> graphs;
  const auto add = [&](const Graph& graph) { graphs.push_back(&graph); };
  for_each_graph(model.graph, add);
  for (const Function& function : model.functions) for_each_graph(function.body, add);
  return graphs;
}

std::vector<OperatorCount> by_count(const std::map<std::string, std::uint64_t>& counts) {
  std::vector<OperatorCount> sorted;
  sorted.reserve(counts.size());
  for (const auto& [name, count] : counts) sorted.push_back({name, count});
  std::ranges::stable_sort(sorted, std::greater(), &OperatorCount::count);
  return sorted;
}

void count_operators(std::span<const Graph* const> graphs, InspectReport& report) {
  std::map<std::string, std::uint64_t> all;
  std::map<std::string, std::uint64_t> quantized;
  for (const Graph* graph : graphs) {
    report.nodes += graph->nodes.size();
    for (const Node& node : graph->nodes) {
      ++all[operator_name(node)];
      if (is_quantized_operator(node)) ++quantized[operator_name(node)];
    }
  }
  report.operators = by_count(all);
  report.quantized_operators = by_count(quantized);
}

struct StoredTensor {
  ValueId value = kAbsent;
  const Tensor* tensor = nullptr;
  const Node* reader = nullptr;
  std::uint64_t bytes = 0;
};

std::vector<StoredTensor> stored_tensors(const ModelGraph& model, std::span<const Graph* const> graphs) {
  std::vector<const Node*> first_reader(model.values.size());
  for (const Graph* graph : graphs) {
    for (const Node& node : graph->nodes) {
      for (const ValueId input : node.inputs) {
        if (first_reader[input] == nullptr) first_reader[input] = &node;
      }
    }
  }
  std::vector<StoredTensor> tensors;
  const auto add = [&](ValueId value, const TensorPtr& tensor, const Node* reader) {
    if (!tensor) return;
    const BytesPtr& bytes = tensor->bytes ? tensor->bytes : tensor->typed_fields;
    tensors.push_back({value, tensor.get(), reader, bytes ? bytes->size() : 0});
  };
  for (const Graph* graph : graphs) {
    for (const auto& [value, tensor] : graph->initializers) add(value, tensor, first_reader[value]);
    for (const auto& [value, sparse] : graph->sparse_initializers) {
      add(value, sparse.values, first_reader[value]);
      add(value, sparse.indices, first_reader[value]);
    }
    for (const Node& node : graph->nodes) {
      const Node* reader = node.is("Constant") ? first_reader[node.output()] : &node;
      for (const Attribute& attribute : node.attributes) {
        for (const TensorPtr& tensor : attribute.tensors) add(node.output(), tensor, reader);
      }
    }
  }
  return tensors;
}

template <typename NameGroup>
std::vector<TensorGroup> group(std::span<const StoredTensor> tensors, const NameGroup& name_group) {
  std::map<std::string, TensorGroup> groups;
  for (const StoredTensor& stored : tensors) {
    TensorGroup& sum = groups[name_group(stored)];
    ++sum.tensors;
    sum.elements += static_cast<std::uint64_t>(stored.tensor->elements());
    sum.bytes += stored.bytes;
  }
  std::vector<TensorGroup> sorted;
  sorted.reserve(groups.size());
  for (const auto& [name, sum] : groups) sorted.push_back({name, sum.tensors, sum.elements, sum.bytes});
  std::ranges::stable_sort(sorted, std::greater(), &TensorGroup::bytes);
  return sorted;
}

void weigh_tensors(const ModelGraph& model, std::span<const Graph* const> graphs, InspectReport& report) {
  std::vector<StoredTensor> tensors = stored_tensors(model, graphs);
  const auto type_of = [](const StoredTensor& stored) { return element_name(stored.tensor->type); };
  const auto reader_of = [](const StoredTensor& stored) {
    return stored.reader != nullptr ? operator_name(*stored.reader) : std::string();
  };
  report.bytes_by_type = group(tensors, type_of);
  report.bytes_by_reader = group(tensors, reader_of);
  std::ranges::stable_sort(tensors, std::greater(), &StoredTensor::bytes);
  for (const StoredTensor& stored : std::span(tensors).first(std::min(tensors.size(), kLargestShown))) {
    report.largest_tensors.push_back(
        {model.values.name(stored.value), type_of(stored), stored.tensor->dims, stored.bytes, reader_of(stored)});
  }
}

void try_optimizing(const ModelGraph& model, InspectReport& report) {
  try {
    Workers workers(1, QuantizeOptions().memory);
    ModelGraph optimized = normalise(model, false, workers);
    report.fusions = optimize(optimized, Target::kDefault).fusions;
    report.optimized_nodes = count_nodes(optimized);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kInput) throw;
    // A model that cannot be optimised can still be described.
    report.fusions = {{"the whole graph", 1, error.what()}};
    report.optimized_nodes = report.nodes;
  }
}

}  // namespace

InspectReport inspect(const std::filesystem::path& model) { return inspect(Model(model)); }

InspectReport inspect(const Model& model) {
  const LoadedModel& loaded = contents_of(model);
  InspectReport report;
  report.path = loaded.path();
  for (const auto& file : std::span(loaded.files).subspan(1)) report.data_files.push_back(file->path());
  report.bytes = loaded.total_bytes();
  report.ir_version = loaded.model.ir_version;
  for (const OpsetImport& opset : loaded.model.opsets) {
    report.opsets.push_back({opset.domain.empty() ? "ai.onnx" : opset.domain, opset.version});
  }
  describe_interface(loaded.model, report);
  const std::vector<const Graph*> graphs = all_graphs(loaded.model);
  report.functions = loaded.model.functions.size();
  report.subgraphs = graphs.size() - report.functions - 1;
  count_operators(graphs, report);
  weigh_tensors(loaded.model, graphs, report);
  try_optimizing(loaded.model, report);
  return report;
}

}  // namespace onnxq
