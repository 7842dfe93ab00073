#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "graph/values.h"

namespace onnxq {

// Turns the names of one graph into values while it is read. All definitions come first, then the uses, node by node.
class Scope {
 public:
  struct Definition {
    Scope* scope = nullptr;
    ValueId value = kAbsent;
    unsigned kinds = 0;
    std::size_t nodes_needed = 0;  // How many of the graph's nodes must come before a use.
  };
  // For the earliest value of each name, the innermost definition of that name among the scopes that are open.
  using Definitions = std::vector<Definition>;

  // Scopes that share `definitions` must end in the reverse order of their start.
  Scope(Values& values, Definitions& definitions, Scope* outer)
      : values_(values),
        definitions_(definitions),
        root_(outer != nullptr ? outer->root_ : this),
        depth_(outer != nullptr ? outer->depth_ + 1 : 0) {}
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  int depth() const { return depth_; }

  // A name may be both an input and an initializer; any other second definition is an Error.
  ValueId define_input(std::string name) { return define(std::move(name), kInput, 0); }
  ValueId define_initializer(std::string name) { return define(std::move(name), kInitializer, 0); }
  ValueId define_output(std::string name, std::size_t node);

  // Later uses, from subgraphs too, belong to this node.
  void enter_node(std::size_t node) { nodes_before_ = node; }
  // Throws an Error if no scope defines the name. The empty name is kAbsent.
  ValueId use(const std::string& name);
  // For value_info, which may describe a value that is long gone: that gets a value that nothing defines.
  ValueId mention(std::string name);
  // Whether every use so far came after its definition.
  bool is_sorted() const { return is_sorted_; }

 private:
  enum Kind : unsigned char { kInput = 1, kInitializer = 2, kOutput = 3 };  // As bits, which must not meet twice.

  ValueId define(std::string name, Kind kind, std::size_t nodes_needed);

  const Definition* visible(const std::string& name) const;

  Values& values_;
  Definitions& definitions_;
  const Scope* root_;
  int depth_;
  std::vector<std::pair<ValueId, Definition>> shadowed_;
  std::size_t nodes_before_ = 0;
  bool is_sorted_ = true;
};

}  // namespace onnxq
