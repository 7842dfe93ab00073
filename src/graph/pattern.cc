// Matching backtracks. Each step is given what remains to be matched, and undoes its records if that fails.
#include "graph/pattern.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

namespace onnxq::pattern {
namespace {

constexpr double kTolerance = 1e-5;
// Keeps the search short in a long chain of products.
constexpr int kMostScalings = 3;

bool is_near(double value, double wanted) { return std::abs(value - wanted) <= kTolerance * std::abs(wanted); }

class Matcher {
 public:
  using Rest = std::function<bool()>;

  Matcher(Shapes& shapes, const Graph& graph) : shapes_(shapes), graph_(graph) {}

  bool match(const Pattern& pattern, ValueId value, const Rest& rest) {
    if (value == kAbsent) return false;
    if (pattern.slot < 0) return match_kind(pattern, value, rest);
    ValueId& slot = found_.values.at(pattern.slot);
    if (slot != kAbsent) return slot == value && rest();
    slot = value;
    if (match_kind(pattern, value, rest)) return true;
    slot = kAbsent;
    return false;
  }

  Match take() { return std::move(found_); }

 private:
  // Is given the number that the factors were found with.
  using RestOfProduct = std::function<bool(double)>;

  bool match_kind(const Pattern& pattern, ValueId value, const Rest& rest) {
    switch (pattern.kind) {
      case Pattern::Kind::kAny:
        return rest();
      case Pattern::Kind::kScalar:
        return shapes_.number(value) && rest();
      case Pattern::Kind::kNumber:
        return is_number(value, pattern.number) && rest();
      case Pattern::Kind::kOperator:
        return match_operator(pattern, value, rest);
      case Pattern::Kind::kEither:
        return std::ranges::any_of(pattern.parts, [&](const Pattern& choice) { return match(choice, value, rest); });
      case Pattern::Kind::kProduct:
        return match_factors(pattern, (1U << pattern.parts.size()) - 1, value, kMostScalings,
                             [&](double number) { return is_near(number, pattern.number) && rest(); });
    }
    return false;
  }

  bool is_number(ValueId value, double wanted) {
    if (const auto number = shapes_.number(value)) return is_near(*number, wanted);
    const auto integers = shapes_.integers(value);
    return integers && integers->size() == 1 && static_cast<double>(integers->front()) == wanted;
  }

  const Node* producer(ValueId value, std::string_view op_type) const {
    const Node* node = shapes_.editor().producer(value);
    return node != nullptr && node->is(op_type) && node->output() == value && &Editor::graph_of(*node) == &graph_
               ? node
               : nullptr;
  }

  template <typename Attempt>
  bool through(const Node& node, const Attempt& attempt) {
    found_.nodes.push_back(&node);
    if (attempt()) return true;
    found_.nodes.pop_back();
    return false;
  }

  bool match_operator(const Pattern& pattern, ValueId value, const Rest& rest) {
    const Node* node = producer(value, pattern.op_type);
    return node != nullptr && through(*node, [&] {
             if (match_inputs(pattern, *node, 0, rest)) return true;
             return (node->is("Add") || node->is("Mul")) && match(pattern.parts[0], node->input(1), [&] {
                      return match(pattern.parts[1], node->input(0), rest);
                    });
           });
  }

  bool match_inputs(const Pattern& pattern, const Node& node, std::size_t first, const Rest& rest) {
    if (first == pattern.parts.size()) return rest();
    return match(pattern.parts[first], node.input(first), [&] { return match_inputs(pattern, node, first + 1, rest); });
  }

  // `wanted` has a bit for each of the pattern's factors that `value` must be the product of.
  bool match_factors(const Pattern& pattern, unsigned wanted, ValueId value, int scalings, const RestOfProduct& rest) {
    if (std::has_single_bit(wanted) && match(pattern.parts[std::countr_zero(wanted)], value, [&] { return rest(1); }))
      return true;
    const auto scaled = [&](ValueId inner, double by) {
      return scalings > 0 &&
             match_factors(pattern, wanted, inner, scalings - 1, [&](double number) { return rest(number * by); });
    };
    if (const Node* node = producer(value, "Div")) {
      const auto divisor = shapes_.number(node->input(1));
      return divisor && *divisor != 0 && through(*node, [&] { return scaled(node->input(0), 1.0 / *divisor); });
    }
    const Node* node = producer(value, "Mul");
    return node != nullptr && through(*node, [&] {
             for (const std::size_t side : {0, 1}) {
               if (const auto by = shapes_.number(node->input(side))) return scaled(node->input(1 - side), *by);
             }
             for (unsigned left = (wanted - 1) & wanted; left != 0; left = (left - 1) & wanted) {
               const auto with_right = [&](double first) {
                 return match_factors(pattern, wanted & ~left, node->input(1), scalings,
                                      [&](double second) { return rest(first * second); });
               };
               if (match_factors(pattern, left, node->input(0), scalings, with_right)) return true;
             }
             return false;
           });
  }

  Shapes& shapes_;
  const Graph& graph_;
  Match found_;
};

}  // namespace

Pattern any(int slot) { return {.slot = slot}; }

Pattern scalar(int slot) { return {.kind = Pattern::Kind::kScalar, .slot = slot}; }

Pattern number(double value) { return {.kind = Pattern::Kind::kNumber, .number = value}; }

Pattern op(std::string_view op_type, std::vector<Pattern> inputs) {
  return {.kind = Pattern::Kind::kOperator, .op_type = op_type, .parts = std::move(inputs)};
}

Pattern either(std::vector<Pattern> choices) { return {.kind = Pattern::Kind::kEither, .parts = std::move(choices)}; }

Pattern product(double number, std::vector<Pattern> factors) {
  return {.kind = Pattern::Kind::kProduct, .number = number, .parts = std::move(factors)};
}

Pattern named(int slot, Pattern whole) {
  whole.slot = slot;
  return whole;
}

std::optional<Match> match(Shapes& shapes, const Pattern& pattern, const Node& root) {
  Matcher matcher(shapes, Editor::graph_of(root));
  if (!matcher.match(pattern, root.output(), [] { return true; })) return std::nullopt;
  return matcher.take();
}

}  // namespace onnxq::pattern
