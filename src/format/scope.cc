#include "format/scope.h"

#include <utility>

#include "base/text.h"
#include "format/wire_reader.h"

namespace onnxq {

ValueId Scope::define(std::string name, Kind kind, std::size_t nodes_needed) {
  if (name.empty()) fail_damaged("a graph input or an initializer has no name");
  auto& [key, definition] = *definitions_.try_emplace(std::move(name)).first;
  if ((definition.kinds & kind) != 0) fail_damaged(formatted("the name {} is defined twice in one graph", quote(key)));
  if (definition.value == kAbsent) definition.value = values_.declare(key);
  definition.kinds |= kind;
  definition.nodes_needed = nodes_needed;
  return definition.value;
}

ValueId Scope::define_output(std::string name, std::size_t node) {
  return name.empty() ? kAbsent : define(std::move(name), kOutput, node + 1);
}

ValueId Scope::use(const std::string& name) {
  if (name.empty()) return kAbsent;
  for (Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->definitions_.find(name); found != scope->definitions_.end()) {
      if (found->second.nodes_needed > scope->nodes_before_) scope->is_sorted_ = false;
      return found->second.value;
    }
  }
  fail_damaged(
      formatted("the name {} is dangling: it is used, but not defined by any input, initializer or node", quote(name)));
}

ValueId Scope::mention(std::string name) {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (const auto found = scope->definitions_.find(name); found != scope->definitions_.end())
      return found->second.value;
  }
  return values_.declare(std::move(name));
}

}  // namespace onnxq
