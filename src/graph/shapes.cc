#include "graph/shapes.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <string>
#include <utility>

#include "graph/element_rules.h"
#include "graph/limits.h"
#include "graph/shape_rules.h"

namespace onnxq {
namespace {

bool is_same_declaration(const Dimension& a, const Dimension& b) {
  return a.size == b.size && a.symbol == b.symbol && (a.size >= 0 || !a.symbol.empty());
}

}  // namespace

Shapes::Shapes(Editor& editor, std::vector<InferredType> types) : editor_(editor), types_(std::move(types)) {
  declare_inputs();
  editor.observe([this](const Node& node) { infer(node); });
}

void Shapes::declare_inputs() {
  const ValueInfo* last_cache = nullptr;
  for (const ValueInfo& input : editor_.model().graph.inputs) {
    if (!input.type || !input.type->containers.empty() || !input.type->shape || editor_.constant(input.value)) continue;
    const std::vector<Dimension>& declared = *input.type->shape;
    if (declared.size() > limits::kRank) continue;
    SymbolicShape axes;
    for (const Dimension& dimension : declared) {
      // Some exporters write 0 for an open axis.
      axes.push_back(dimension.size > 0 ? Size{dimension.size} : sizes_.unknown());
      if (!dimension.symbol.empty() && !axes.back().is_fixed()) symbols_[axes.back()] = dimension.symbol;
    }
    if (is_cache(input.value)) {
      if (last_cache != nullptr && std::ranges::equal(*last_cache->type->shape, declared, is_same_declaration))
        axes = *shape(last_cache->value);
      last_cache = &input;
    }
    facts(input.value).shape = std::move(axes);
  }
}

// An input of four axes that the model extends and returns.
bool Shapes::is_cache(ValueId input) const {
  return std::ranges::any_of(editor_.readers(input), [&](const Use& use) {
    const std::int64_t axis = use.node->int_or("axis", 0);
    if (!use.node->is("Concat") || use.input != 0 || (axis != 2 && axis != -2)) return false;
    const auto is_returned = [&](const Use& next) {
      return next.node->is("Identity") && editor_.is_output(next.node->output());
    };
    return editor_.is_output(use.node->output()) ||
           std::ranges::any_of(editor_.readers(use.node->output()), is_returned);
  });
}

Shapes::Facts& Shapes::facts(ValueId value) {
  if (value >= facts_.size()) facts_.resize(value + 1);
  Facts& known = facts_[value];
  if (std::exchange(known.is_set, true)) return known;
  if (const TensorPtr& tensor = editor_.constant(value)) {
    known.shape.emplace();
    for (const std::int64_t size : tensor->dims) known.shape->push_back({size});
    known.elements = elements_of(*tensor);
  }
  return known;
}

void Shapes::infer(const Node& node) {
  types_.resize(editor_.model().values.size());
  if (std::ranges::any_of(node.outputs, [&](ValueId output) { return !types_[output].is_known(); })) {
    for (const ValueId input : node.inputs) {
      if (const TensorPtr& tensor = editor_.constant(input)) types_[input] = {tensor->type};
    }
    infer_output_types(editor_.model(), node, types_);
  }
  for (const ValueId output : node.outputs) facts(output) = {.is_set = !editor_.constant(output)};
  if (is_sound_if(node)) return infer_branches(node);
  if (node.output() == kAbsent || editor_.constant(node.output())) return;

  std::vector<SymbolicShape> results = output_shapes(*this, node);
  for (std::size_t index = 0; index < std::min(results.size(), node.outputs.size()); ++index) {
    const auto is_negative = [](Size size) { return size.is_fixed() && size.constant < 0; };
    if (node.outputs[index] != kAbsent && results[index].size() <= limits::kRank &&
        std::ranges::none_of(results[index], is_negative))
      facts(node.outputs[index]).shape = std::move(results[index]);
  }
  facts(node.output()).elements = output_elements(*this, node);
}

void Shapes::infer_branches(const Node& node) {
  std::vector<const Graph*> branches;
  for_each_subgraph(node, [&](const Graph& branch) { branches.push_back(&branch); });
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    const SymbolicShape* first = shape(branches[0]->outputs[index].value);
    const SymbolicShape* second = shape(branches[1]->outputs[index].value);
    if (first == nullptr || second == nullptr || first->size() != second->size() || node.outputs[index] == kAbsent)
      continue;
    SymbolicShape common = *first;
    for (std::size_t axis = 0; axis < common.size(); ++axis) {
      if (common[axis] != (*second)[axis]) common[axis] = sizes_.unknown();
    }
    facts(node.outputs[index]).shape = std::move(common);
  }
}

ElementType Shapes::type(ValueId value) {
  if (const TensorPtr& tensor = editor_.constant(value)) return tensor->type;
  return value < types_.size() && types_[value].nesting == 0 ? types_[value].element : ElementType::kUndefined;
}

const SymbolicShape* Shapes::shape(ValueId value) {
  const Facts& known = facts(value);
  return known.shape ? &*known.shape : nullptr;
}

const Elements* Shapes::elements(ValueId value) {
  const Facts& known = facts(value);
  return known.elements ? &*known.elements : nullptr;
}

std::int64_t Shapes::rank(ValueId value) {
  const SymbolicShape* axes = shape(value);
  return axes != nullptr ? std::ssize(*axes) : -1;
}

std::int64_t Shapes::fixed_size(ValueId value, std::int64_t axis) {
  const SymbolicShape* axes = shape(value);
  const auto index = axes != nullptr ? axis_index(axis, axes->size()) : std::nullopt;
  return index && (*axes)[*index].is_fixed() ? (*axes)[*index].constant : -1;
}

std::optional<Dims> Shapes::integers(ValueId value) {
  const Elements* known = elements(value);
  return known != nullptr && type(value) != ElementType::kFloat ? fixed_sizes(*known) : std::nullopt;
}

std::optional<float> Shapes::number(ValueId value) {
  const Elements* known = elements(value);
  if (known == nullptr || known->size() != 1 || type(value) != ElementType::kFloat) return std::nullopt;
  return as_float(known->front());
}

std::optional<Dims> Shapes::setting(const Node& node, std::string_view name, std::size_t input) {
  if (const Attribute* attribute = node.attribute(name)) return attribute->ints;
  return node.input(input) == kAbsent ? Dims() : integers(node.input(input));
}

bool Shapes::are_declared_equal(Size a, Size b) const {
  const auto symbol = [&](Size size) {
    const auto found = symbols_.find(size);
    return found == symbols_.end() ? std::string_view() : found->second;
  };
  const std::string_view first = symbol(sizes_.broadcast_members(a).front());
  const auto has_first = [&](Size size) {
    return std::ranges::all_of(sizes_.broadcast_members(size), [&](Size member) { return symbol(member) == first; });
  };
  return a == b || (!first.empty() && has_first(a) && has_first(b));
}

std::optional<std::size_t> axis_index(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) return std::nullopt;
  return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

std::optional<Dims> fixed_sizes(const std::vector<Size>& sizes) {
  if (!std::ranges::all_of(sizes, &Size::is_fixed)) return std::nullopt;
  Dims dims;
  dims.reserve(sizes.size());
  for (const Size size : sizes) dims.push_back(size.constant);
  return dims;
}

std::optional<Dims> permutation(const Node& transpose, std::size_t rank) {
  Dims reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Attribute* given = transpose.attribute("perm");
  if (given == nullptr) return reversed;
  return std::ranges::is_permutation(given->ints, reversed) ? std::optional(given->ints) : std::nullopt;
}

}  // namespace onnxq
