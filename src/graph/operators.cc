#include "graph/operators.h"

#include <array>
#include <unordered_map>
#include <vector>

namespace onnxq {
namespace {

enum Domain : std::uint8_t { kOnnx, kMicrosoft };

struct Row {
  Domain domain;
  std::string_view name;
  int since;
  std::string_view inputs;
  std::string_view outputs;
};

// The versions of an operator are in rising order.
constexpr Row kRows[] = {
#include "graph/operator_table.inc"
};

using Index = std::array<std::unordered_map<std::string_view, std::vector<const Row*>>, 2>;

Index index_rows() {
  Index index;
  for (const Row& row : kRows) index[row.domain][row.name].push_back(&row);
  return index;
}

Slot slot_at(std::string_view slots, std::size_t index) {
  if (slots.ends_with('*') && index + 1 >= slots.size()) return Slot(slots[slots.size() - 2]);
  return Slot(index < slots.size() ? slots[index] : '?');
}

}  // namespace

ElementType Slot::fixed_type() const {
  switch (symbol_) {
    case 'f':
      return ElementType::kFloat;
    case 'h':
      return ElementType::kHalf;
    case 'd':
      return ElementType::kDouble;
    case 'l':
      return ElementType::kInt64;
    case 'i':
      return ElementType::kInt32;
    case 'c':
      return ElementType::kInt8;
    case 'u':
      return ElementType::kUint8;
    case 'b':
      return ElementType::kBool;
    case 's':
      return ElementType::kString;
    default:
      return ElementType::kUndefined;
  }
}

Slot Signature::input(std::size_t index) const { return slot_at(inputs, index); }

Slot Signature::output(std::size_t index) const { return slot_at(outputs, index); }

Signature Operators::signature(const Node& node) const {
  static const Index kIndex = index_rows();
  const bool standard = node.is_standard();
  if (!standard && node.domain != kMicrosoftDomain) return {};
  const auto& by_name = kIndex[standard ? kOnnx : kMicrosoft];
  const auto versions = by_name.find(node.op_type);
  if (versions == by_name.end()) return {};
  Signature signature;
  for (const Row* row : versions->second) {
    if (!standard || row->since <= opset_) signature = {row->inputs, row->outputs};
  }
  return signature;
}

}  // namespace onnxq
