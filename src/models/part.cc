#include "models/part.h"

#include <map>
#include <memory>
#include <set>
#include <utility>

#include "base/text.h"
#include "formats/onnx/naming.h"
#include "lower/optimize.h"

namespace onnxq::models {
namespace {

// The newest that Transformers.js 2 loads.
constexpr std::int64_t kIrVersion = 8;
constexpr std::int64_t kOpset = 18;

ValueType type_of(const Extents& shape, ElementType element) {
  return {.element = element, .shape = std::vector<Dimension>(shape.begin(), shape.end())};
}

class Emitter {
 public:
  explicit Emitter(ModelGraph& model) : model_(model) {}

  ValueId name(const Value& value, const std::string& name) {
    return ids_[{value.formula.get(), value.index}] = model_.values.declare(name);
  }

  // Adds the nodes that `root` needs, each after those of its inputs.
  void emit(const Value& root) {
    std::vector<std::pair<const Formula*, std::size_t>> path = {{root.formula.get(), 0}};
    while (!path.empty()) {
      auto& [formula, next] = path.back();
      if (formula != nullptr && !emitted_.contains(formula) && next < formula->inputs.size()) {
        path.emplace_back(formula->inputs[next++].formula.get(), 0);
        continue;
      }
      if (formula != nullptr && emitted_.insert(formula).second) add(*formula);
      path.pop_back();
    }
  }

 private:
  void add(const Formula& formula) {
    if (formula.tensor) {
      ids_[{&formula, 0}] = store(formula.tensor);
    } else if (!formula.node.op_type.empty()) {
      add_node(formula);
    }
  }

  ValueId store(const TensorPtr& tensor) {
    ValueId id = tensor->name.empty() ? kAbsent : model_.values.find(tensor->name);
    if (id != kAbsent) return id;
    id = model_.values.invent(tensor->name.empty() ? "constant" : tensor->name);
    model_.graph.initializers.push_back({id, tensor});
    return id;
  }

  void add_node(const Formula& formula) {
    Node& node = model_.graph.nodes.emplace_back(formula.node);
    if (node.domain == kMicrosoftDomain) model_.import_domain(kMicrosoftDomain, 1);
    // A module may be applied twice, and runtimes want the names of nodes to differ.
    if (const std::size_t uses = node_names_[node.name]++; uses > 0 && !node.name.empty())
      node.name += formatted("_{}", uses);
    for (const Value& input : formula.inputs)
      node.inputs.push_back(input ? ids_.at({input.formula.get(), input.index}) : kAbsent);
    for (std::size_t index = 0; index < formula.results; ++index) {
      ValueId& id = ids_[{&formula, index}];
      if (id == kAbsent)
        id = model_.values.invent(node.name.empty() ? node.op_type : formatted("{}_output_{}", node.name, index));
      node.outputs.push_back(id);
    }
  }

  ModelGraph& model_;
  std::map<std::pair<const Formula*, std::size_t>, ValueId> ids_;
  std::set<const Formula*> emitted_;
  std::map<std::string, std::size_t> node_names_;
};

}  // namespace

Value Part::input(std::string name, const Extents& shape, ElementType type) {
  Port& port = inputs_.emplace_back();
  port.name = std::move(name);
  port.value.formula = std::make_shared<Formula>();
  port.type = type_of(shape, type);
  return port.value;
}

Value Part::integers(std::string name, const Extents& shape) {
  return input(std::move(name), shape, ElementType::kInt64);
}

void Part::output(std::string name, Value value, const Extents& shape, ElementType type) {
  outputs_.push_back({std::move(name), std::move(value), type_of(shape, type)});
}

ModelGraph Part::model() const {
  ModelGraph model = {.ir_version = kIrVersion};
  model.import_domain({}, kOpset);
  set_name(model.other_fields, "onnxq");
  set_name(model.graph.other_fields, "main_graph");
  Emitter emitter(model);
  for (const Port& port : inputs_) model.graph.inputs.push_back({emitter.name(port.value, port.name), port.type});
  for (const Port& port : outputs_) model.graph.outputs.push_back({emitter.name(port.value, port.name), port.type});
  for (const Port& port : outputs_) emitter.emit(port.value);
  spell_out_raised(model);
  return model;
}

}  // namespace onnxq::models
