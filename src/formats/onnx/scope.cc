#include "formats/onnx/scope.h"

#include <utility>

#include "base/text.h"
#include "formats/onnx/wire_reader.h"

namespace onnxq {

Scope::~Scope() {
  for (const auto& [earliest, definition] : shadowed_) definitions_[earliest] = definition;
}

ValueId Scope::define(std::string name, Kind kind, std::size_t nodes_needed) {
  if (name.empty()) fail_damaged("a graph input or an initializer has no name");
  ValueId earliest = values_.find(name);
  if (earliest == kAbsent) earliest = static_cast<ValueId>(values_.size());
  if (definitions_.size() <= earliest) definitions_.resize(earliest + 1);

  Definition& definition = definitions_[earliest];
  if (definition.scope != this) {
    shadowed_.emplace_back(earliest, definition);
    definition = {this, values_.declare(std::move(name))};
  }
  if ((definition.kinds & kind) != 0) {
    fail_damaged(formatted("the name {} is defined twice in one graph", quote(values_.name(earliest))));
  }
  definition.kinds |= kind;
  definition.nodes_needed = nodes_needed;
  return definition.value;
}

ValueId Scope::define_output(std::string name, std::size_t node) {
  return name.empty() ? kAbsent : define(std::move(name), kOutput, node + 1);
}

const Scope::Definition* Scope::visible(const std::string& name) const {
  const ValueId earliest = values_.find(name);
  if (earliest >= definitions_.size()) return nullptr;
  const Definition& definition = definitions_[earliest];
  return definition.scope != nullptr && definition.scope->root_ == root_ ? &definition : nullptr;
}

ValueId Scope::use(const std::string& name) {
  if (name.empty()) return kAbsent;
  const Definition* definition = visible(name);
  if (definition == nullptr) {
    fail_damaged(formatted("the name {} is dangling: it is used, but not defined by any input, initializer or node",
                           quote(name)));
  }
  if (definition->nodes_needed > definition->scope->nodes_before_) definition->scope->is_sorted_ = false;
  return definition->value;
}

ValueId Scope::mention(std::string name) {
  const Definition* definition = visible(name);
  return definition != nullptr ? definition->value : values_.declare(std::move(name));
}

}  // namespace onnxq
