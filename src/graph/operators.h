// The type constraints of the standard and com.microsoft operators, from their schemas.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "graph/graph.h"

namespace onnxq {

// The constraint on one input or output.
class Slot {
 public:
  explicit Slot(char symbol) : symbol_(symbol) {}

  // Slots of one variable have one element type within a node.
  bool is_variable() const { return takes_half() || (symbol_ >= '0' && symbol_ <= '9'); }
  // Whether this is a variable that may be float16 instead of float32. All those of a node change together.
  bool takes_half() const { return symbol_ >= 'T' && symbol_ <= 'Z'; }
  // The only type allowed, or kUndefined.
  ElementType fixed_type() const;

  bool operator==(const Slot&) const = default;

 private:
  char symbol_;
};

// One character for each slot: T to Z are variables that take float16, digits are other variables, a small letter is a
// fixed type and `?` is anything. A final `*` repeats the slot before it.
struct Signature {
  std::string_view inputs;
  std::string_view outputs;

  Slot input(std::size_t index) const;
  Slot output(std::size_t index) const;
};

// The operators of one model, at the versions that it imports.
class Operators {
 public:
  explicit Operators(const ModelGraph& model) : opset_(model.opset()) {}

  // For an unknown operator, every slot is `?`.
  Signature signature(const Node& node) const;
  std::int64_t opset() const { return opset_; }

 private:
  std::int64_t opset_;
};

}  // namespace onnxq
