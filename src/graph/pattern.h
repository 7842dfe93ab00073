// Patterns over the nodes that compute a value, written like its formula:
//
//   product(0.5, {x, op("Add", {op("Erf", {product(kRootOfHalf, {x})}), number(1)})})
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/shapes.h"

namespace onnxq::pattern {

struct Pattern {
  enum class Kind : std::uint8_t { kAny, kScalar, kNumber, kOperator, kEither, kProduct };

  Kind kind = Kind::kAny;
  int slot = -1;  // Where a match records the value. All patterns of one slot match one value.
  std::string_view op_type;
  double number = 0;
  std::vector<Pattern> parts;
};

Pattern any(int slot);
// A float32 constant of one element.
Pattern scalar(int slot);
// A constant of one element that is `value`, to the five digits that exporters keep of it.
Pattern number(double value);
// The first output of a standard operator, whose first inputs match. Those of Add and Mul may be in either order.
Pattern op(std::string_view op_type, std::vector<Pattern> inputs);
Pattern either(std::vector<Pattern> choices);
// The factors and a number, multiplied in any order and grouping. The number may come in parts, or as a divisor.
Pattern product(double number, std::vector<Pattern> factors);
// `whole`, with its value recorded too.
Pattern named(int slot, Pattern whole);

struct Match {
  std::array<ValueId, 8> values{};  // By slot.
  std::vector<const Node*> nodes;   // The first makes the result.

  ValueId operator[](int slot) const { return values.at(slot); }
};

// The nodes of a match are all in the graph of `root`.
std::optional<Match> match(Shapes& shapes, const Pattern& pattern, const Node& root);

}  // namespace onnxq::pattern
