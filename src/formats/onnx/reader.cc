#include "formats/onnx/reader.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/choices.h"
#include "base/error.h"
#include "formats/onnx/fields.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/signatures.h"
#include "formats/onnx/tensor_reader.h"
#include "formats/onnx/value_types.h"
#include "graph/functions.h"
#include "graph/limits.h"
#include "graph/order.h"
#include "io/sources.h"

namespace onnxq {
namespace {

struct NamedInfo {
  std::string name;
  ValueInfo info;
};

// The parts of a graph or function that use names, which wait until all of its names are defined.
struct Uses {
  std::vector<Message> nodes;
  std::vector<NamedInfo> outputs;
  std::vector<NamedInfo> value_info;
};

NamedInfo read_value_info(Message message) {
  NamedInfo named;
  while (message.next()) {
    if (message.number() == field::value_info::kName) {
      named.name = message.text();
    } else if (message.number() == field::value_info::kType) {
      named.info.type = read_value_type(message);
    } else {
      message.keep(named.info.other_fields);
    }
  }
  return named;
}

OpsetImport read_opset(Message message) {
  OpsetImport opset;
  while (message.next()) {
    if (message.number() == field::opset::kDomain) {
      opset.domain = message.text_keeping_empty(opset.other_fields);
    } else if (message.number() == field::opset::kVersion) {
      opset.version = message.integer();
    } else {
      message.keep(opset.other_fields);
    }
  }
  return opset;
}

// The stated type, or that of the first value in models older than the type field. Types from the future are undefined.
Attribute::Type find_attribute_type(Message message) {
  const auto& value_fields = field::attribute::kValueOfType;
  std::int64_t type = 0;
  while (message.next()) {
    if (message.number() == field::attribute::kType && message.integer() != 0) {
      type = message.integer();
    } else if (type == 0) {
      type = (std::ranges::find(value_fields, message.number()) - value_fields.begin()) % std::ssize(value_fields);
    }
  }
  return type > 0 && type < std::ssize(value_fields) ? static_cast<Attribute::Type>(type) : Attribute::Type::kUndefined;
}

// Passes replace or drop these operators as makers of one value, which would leave anything else of theirs dangling.
void check_form(const Node& node) {
  constexpr auto kPlain = std::to_array<std::string_view>(
      {"Cast", "CastLike", "Concat", "Constant", "Conv", "Gather", "Gemm", "Identity", "MatMul", "Transpose"});
  const auto has_graph = [](const Attribute& attribute) { return !attribute.graphs.empty(); };
  const bool has_subgraph = std::ranges::any_of(node.attributes, has_graph);
  if (node.outputs.size() <= 1 && !has_subgraph) return;
  if (!node.is_standard() || std::ranges::find(kPlain, node.op_type) == kPlain.end()) return;
  fail_damaged(formatted("the {} node {} has {}, which that operator never has", node.op_type, quote(node.name),
                         has_subgraph ? "a subgraph" : "several outputs"));
}

class ModelReader {
 public:
  ModelReader(ModelGraph& model, TensorReader& tensors) : model_(model), tensors_(tensors) {}

  void read(Message message) {
    bool has_graph = false;
    while (message.next()) {
      switch (message.number()) {
        case field::model::kIrVersion:
          model_.ir_version = message.integer();
          break;
        case field::model::kOpset:
          add_opset(message, model_.opsets);
          break;
        case field::model::kGraph:
          if (std::exchange(has_graph, true)) fail_damaged("the model has two graphs");
          model_.graph = read_graph(message.message("graph"), nullptr);
          break;
        case field::model::kFunction:
          model_.functions.push_back(read_function(message.message("function")));
          break;
        default:
          message.keep(model_.other_fields);
      }
    }
    // Both come late in a file, so this is also how one that was cut between two fields shows.
    if (!has_graph) fail_damaged("the file holds no graph; it may be truncated");
    if (model_.opsets.empty() && model_.ir_version >= 3)
      fail_damaged("the model imports no opset; it may be truncated");
  }

 private:
  void add_opset(const Message& holder, std::vector<OpsetImport>& opsets) {
    domains_.insert(opsets.emplace_back(read_opset(holder.message("opset import"))).domain);
    if (std::max(opsets.size(), domains_.size()) > limits::kOpsets) {
      fail_damaged(formatted("the model imports more than {} opsets", limits::kOpsets));
    }
  }

  void add_attribute(const Message& holder, Scope* scope, std::vector<Attribute>& attributes) {
    if (attributes.size() == limits::kAttributes) {
      fail_damaged(formatted("a node or function has more than {} attributes", limits::kAttributes));
    }
    attributes.push_back(read_attribute(holder.message("attribute"), scope));
  }

  Graph read_graph(Message message, Scope* outer) {
    Graph graph;
    Scope scope(model_.values, definitions_, outer);
    if (scope.depth() > limits::kNesting)
      fail_damaged(formatted("subgraphs are nested more than {} deep", limits::kNesting));
    Uses uses;
    while (message.next()) {
      switch (message.number()) {
        case field::graph::kNode:
          uses.nodes.push_back(message.message("node"));
          break;
        case field::graph::kInitializer: {
          TensorPtr tensor = tensors_.dense(message.message("tensor"));
          graph.initializers.push_back({scope.define_initializer(tensor->name), std::move(tensor)});
          break;
        }
        case field::graph::kSparseInitializer: {
          SparseTensor tensor = tensors_.sparse(message.message("sparse tensor"));
          graph.sparse_initializers.push_back({scope.define_initializer(tensor.values->name), std::move(tensor)});
          break;
        }
        case field::graph::kInput: {
          NamedInfo input = read_value_info(message.message("input"));
          input.info.value = scope.define_input(std::move(input.name));
          graph.inputs.push_back(std::move(input.info));
          break;
        }
        case field::graph::kOutput:
          uses.outputs.push_back(read_value_info(message.message("output")));
          break;
        case field::graph::kValueInfo:
          uses.value_info.push_back(read_value_info(message.message("value_info")));
          break;
        default:
          message.keep(graph.other_fields);
      }
    }
    resolve(uses, scope, graph);
    return graph;
  }

  Function read_function(Message message) {
    Function function;
    Scope scope(model_.values, definitions_, nullptr);
    Uses uses;
    while (message.next()) {
      switch (message.number()) {
        case field::function::kName:
          function.name = message.text_keeping_empty(function.other_fields);
          break;
        case field::function::kDomain:
          function.domain = message.text_keeping_empty(function.other_fields);
          break;
        case field::function::kOverload:
          function.overload = message.text_keeping_empty(function.other_fields);
          break;
        case field::function::kInput:
          function.body.inputs.push_back({.value = scope.define_input(message.text())});
          break;
        case field::function::kOutput:
          uses.outputs.push_back({.name = message.text()});
          break;
        case field::function::kNode:
          uses.nodes.push_back(message.message("node"));
          break;
        case field::function::kValueInfo:
          uses.value_info.push_back(read_value_info(message.message("value_info")));
          break;
        case field::function::kOpset:
          add_opset(message, function.opsets);
          break;
        case field::function::kDefaultAttribute:
          add_attribute(message, nullptr, function.default_attributes);
          break;
        default:
          message.keep(function.other_fields);
      }
    }
    resolve(uses, scope, function.body);
    return function;
  }

  void resolve(Uses& uses, Scope& scope, Graph& graph) {
    node_count_ += uses.nodes.size();
    if (node_count_ > limits::kNodes)
      fail_input(formatted("the graph has more nodes than the limit of {}", limits::kNodes), "split the model");
    graph.nodes.resize(uses.nodes.size());
    for (std::size_t index = 0; index < uses.nodes.size(); ++index) {
      for (Message message = uses.nodes[index]; message.next();) {
        if (message.number() != field::node::kOutput) continue;
        graph.nodes[index].outputs.push_back(scope.define_output(message.text(), index));
      }
    }
    for (std::size_t index = 0; index < uses.nodes.size(); ++index) {
      scope.enter_node(index);
      read_node(uses.nodes[index], scope, graph.nodes[index]);
    }
    scope.enter_node(uses.nodes.size());
    for (NamedInfo& output : uses.outputs) {
      if (output.name.empty()) fail_damaged("a graph output has no name");
      output.info.value = scope.use(output.name);
      graph.outputs.push_back(std::move(output.info));
    }
    for (NamedInfo& described : uses.value_info) {
      described.info.value = scope.mention(std::move(described.name));
      graph.value_info.push_back(std::move(described.info));
    }
    if (!scope.is_sorted()) sort_nodes(graph, model_.values);
  }

  void read_node(Message message, Scope& scope, Node& node) {
    while (message.next()) {
      switch (message.number()) {
        case field::node::kInput:
          node.inputs.push_back(scope.use(message.text()));
          break;
        case field::node::kOutput:
          break;
        case field::node::kName:
          node.name = message.text_keeping_empty(node.other_fields);
          break;
        case field::node::kOpType:
          node.op_type = message.text();
          break;
        case field::node::kDomain:
          node.domain = message.text_keeping_empty(node.other_fields);
          break;
        case field::node::kOverload:
          node.overload = message.text_keeping_empty(node.other_fields);
          break;
        case field::node::kAttribute:
          add_attribute(message, &scope, node.attributes);
          break;
        default:
          message.keep(node.other_fields);
      }
    }
    if (node.op_type.empty()) fail_damaged(formatted("node {} names no operator", quote(node.name)));
    check_form(node);
  }

  Attribute read_attribute(Message message, Scope* scope) {
    Attribute attribute;
    attribute.type = find_attribute_type(message);
    while (message.next()) {
      if (message.number() == field::attribute::kName) {
        attribute.name = message.text();
      } else if (message.number() == field::attribute::kReference) {
        attribute.reference = message.text_keeping_empty(attribute.other_fields);
      } else if (message.number() == field::attribute::kValueOfType[static_cast<std::size_t>(attribute.type)]) {
        read_attribute_value(message, scope, attribute);
      } else if (message.number() != field::attribute::kType || attribute.type == Attribute::Type::kUndefined) {
        message.keep(attribute.other_fields);
      }
    }
    if (attribute.name.empty()) fail_damaged("an attribute has no name");
    return attribute;
  }

  void read_attribute_value(const Message& message, Scope* scope, Attribute& attribute) {
    using enum Attribute::Type;
    switch (attribute.type) {
      case kFloat:
        attribute.floats = {message.real()};
        break;
      case kFloats:
        message.append_reals(attribute.floats);
        break;
      case kInt:
        attribute.ints = {message.integer()};
        break;
      case kInts:
        message.append_integers(attribute.ints);
        break;
      case kString:
        attribute.strings = {message.text()};
        break;
      case kStrings:
        attribute.strings.push_back(message.text());
        break;
      case kTensor:
      case kTensors:
        attribute.tensors.push_back(tensors_.dense(message.message("tensor")));
        break;
      case kGraph:
      case kGraphs:
        attribute.graphs.push_back(read_graph(message.message("graph"), scope));
        break;
      case kSparseTensor:
      case kSparseTensors:
        attribute.sparse_tensors.push_back(tensors_.sparse(message.message("sparse tensor")));
        break;
      default:
        attribute.types.push_back(read_value_type(message));
    }
  }

  ModelGraph& model_;
  TensorReader& tensors_;
  Scope::Definitions definitions_;
  std::uint64_t node_count_ = 0;
  std::set<std::string> domains_;
};

LoadedModel read_source(const NamedSourcePtr& file, const OpenDataFile& open_data_file) {
  LoadedModel loaded{.files = {file}};
  const BytesPtr bytes = source_bytes(file, 0, file->size());
  WireSource source(*bytes);
  std::set<const NamedSource*> listed;
  TensorReader tensors(file, [&](const std::string& location) {
    NamedSourcePtr data = open_data_file(location);
    if (listed.insert(data.get()).second) loaded.files.push_back(data);
    return data;
  });
  try {
    ModelReader(loaded.model, tensors).read({source, {0, file->size()}, "model"});
  } catch (const Error&) {
    // Not sooner, since the first string of a model can spell another format's signature.
    reject_other_formats(*file);
    throw;
  }
  check_calls(loaded.model);
  return loaded;
}

}  // namespace

std::uint64_t LoadedModel::total_bytes() const {
  std::uint64_t total = 0;
  for (const auto& file : files) total += file->size();
  return total;
}

LoadedModel read_model(const std::filesystem::path& path, const FetchDataFile& fetch) {
  const auto file = std::make_shared<const InputFile>(path);
  DataFiles data_files(path, fetch);
  try {
    return read_source(file, [&](const std::string& location) { return data_files.open(location); });
  } catch (const Error& error) {
    rethrow_about(path, error);
  }
}

LoadedModel read_model(SourcePtr source, const std::string& name, const std::map<std::string, SourcePtr>& data_files) {
  const auto normal = [](const std::string& location) { return std::filesystem::path(location).lexically_normal(); };
  std::map<std::filesystem::path, NamedSourcePtr> named;
  std::vector<std::string> given;
  for (const auto& [location, data] : data_files) {
    named[normal(location)] = with_name(data, location);
    given.push_back(quote(location));
  }
  const NamedSourcePtr file = with_name(std::move(source), name);
  try {
    return read_source(file, [&](const std::string& location) {
      if (const auto found = named.find(normal(location)); found != named.end()) return found->second;
      fail_input(formatted("the external data file {} is missing", quote(location)),
                 formatted("give it among the model's data files, under that name; given were: {}",
                           given.empty() ? "none" : joined(given)));
    });
  } catch (const Error& error) {
    rethrow_about(file->path(), error);
  }
}

}  // namespace onnxq
