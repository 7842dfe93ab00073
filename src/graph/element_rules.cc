#include "graph/element_rules.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

#include "graph/shape_rules.h"

namespace onnxq {
namespace {

using enum ElementType;
using Element = std::optional<Size>;

bool is_followed(ElementType type) { return type == kInt64 || type == kInt32 || type == kBool || type == kFloat; }

// Processors disagree on the sign and the payload of a NaN that they compute.
Size from_float(float value) { return {std::isnan(value) ? 0x7FC00000 : std::bit_cast<std::int32_t>(value)}; }
Size from_bool(bool value) { return {value ? 1 : 0}; }

template <typename T>
Elements read_as(const Tensor& tensor) {
  std::vector<T> stored(static_cast<std::size_t>(tensor.elements()));
  tensor.bytes->read(0, std::as_writable_bytes(std::span(stored)));
  Elements elements;
  elements.reserve(stored.size());
  for (const T value : stored) elements.push_back({value});
  return elements;
}

template <typename T>
TensorPtr write_as(ElementType type, Dims dims, const Elements& elements) {
  std::vector<T> stored;
  stored.reserve(elements.size());
  for (const Size element : elements) stored.push_back(static_cast<T>(element.constant));
  return make_tensor(type, std::move(dims), std::as_bytes(std::span(stored)));
}

// Only what IEEE 754 rounds the same way everywhere.
Element float_arithmetic(std::string_view op, float a, float b) {
  if (op == "Add") return from_float(a + b);
  if (op == "Sub") return from_float(a - b);
  if (op == "Mul") return from_float(a * b);
  if (op == "Neg") return from_float(-a);
  if (op == "Floor") return from_float(std::floor(a));
  if (op == "Ceil") return from_float(std::ceil(a));
  if (op == "Div" && b != 0) return from_float(a / b);
  if (op == "Reciprocal" && a != 0) return from_float(1 / a);
  if (op == "Pow" && b == 2) return from_float(a * a);
  if (a > 0 && (op == "Sqrt" || (op == "Pow" && b == 0.5F))) return from_float(std::sqrt(a));
  if (a > 0 && op == "Pow" && b == -0.5F) return from_float(1 / std::sqrt(a));
  return std::nullopt;
}

Element integer_arithmetic(Sizes& sizes, std::string_view op, Size a, Size b) {
  const auto is_above = [&](Size upper, Size lower) { return sizes.is_at_least(upper, sizes.add(lower, {1})); };
  const auto decide = [](bool is_true, bool is_false) { return is_true || is_false ? from_bool(is_true) : Element(); };
  if (op == "Add") return sizes.add(a, b);
  if (op == "Sub") return sizes.subtract(a, b);
  if (op == "Mul" || op == "And") return sizes.multiply(a, b);
  if (op == "Neg") return sizes.subtract({}, a);
  if (op == "Div") return sizes.divide(a, b);
  if (op == "Min") return sizes.least(a, b);
  if (op == "Max" || op == "Or") return sizes.greatest(a, b);
  if (op == "Not") return decide(a == Size{0}, a == Size{1});
  if (op == "Equal") return decide(a == b, is_above(a, b) || is_above(b, a));
  if (op == "Greater") return is_above(a, b) ? from_bool(true) : decide(false, sizes.is_at_least(b, a));
  if (op == "Less") return is_above(b, a) ? from_bool(true) : decide(false, sizes.is_at_least(a, b));
  if (op == "Mod" && a.is_fixed() && b.is_fixed() && a.constant >= 0 && b.constant > 0)
    return Size{a.constant % b.constant};
  return std::nullopt;
}

// Sizes are taken to fit 32 bits where a model casts them so.
Element cast(Size element, ElementType from, ElementType to) {
  if (from == to) return element;
  if (from == kFloat) {
    const float value = as_float(element);
    if (to == kBool) return from_bool(value != 0);
    return std::abs(value) < 0x1p31F ? Size{static_cast<std::int64_t>(value)} : Element();
  }
  if (to == kInt64 || to == kInt32) return element;
  if (!element.is_fixed()) return std::nullopt;
  return to == kBool ? from_bool(element.constant != 0) : from_float(static_cast<float>(element.constant));
}

class Evaluator {
 public:
  Evaluator(Shapes& shapes, const Node& node, Dims dims, std::int64_t count)
      : shapes_(shapes), node_(node), dims_(std::move(dims)), count_(count) {}

  std::optional<Elements> evaluate() {
    const std::string_view op = node_.op_type;
    if (op == "Shape") return measured_axes(shapes_, node_);
    if (op == "Concat") return concat();
    if (op == "Size") {
      const SymbolicShape* axes = shapes_.shape(node_.input(0));
      return axes != nullptr ? Elements{shapes_.sizes().product(*axes)} : std::optional<Elements>();
    }
    const auto is_unknown = [&](ValueId input) { return input != kAbsent && shapes_.elements(input) == nullptr; };
    if (node_.input(0) == kAbsent || std::ranges::any_of(node_.inputs, is_unknown)) return std::nullopt;
    const Elements& x = *shapes_.elements(node_.input(0));
    if (op == "Identity" || op == "Reshape" || op == "Squeeze" || op == "Unsqueeze" || op == "Flatten") return x;
    if (op == "ConstantOfShape") return fill();
    if (op == "ReduceProd" && count_ == 1 && shapes_.type(node_.output()) != kFloat)
      return Elements{shapes_.sizes().product(x)};
    if (op == "Gather") return gather();
    if (op == "Slice") return slice();
    if (op == "Transpose") return transpose();
    if (op == "Expand") return each([&](const Dims& place) { return broadcast_at(0, place); });
    if (op == "Range" && shapes_.integers(node_.input(2)) == Dims{1} && x.size() == 1)
      return each([&](const Dims& place) { return shapes_.sizes().add(x[0], {place[0]}); });
    if (op == "Cast" || op == "CastLike") return cast_each();
    if (op == "Where") return where();
    return arithmetic();
  }

 private:
  // Calls `element(place)` for each place of the output.
  template <typename Compute>
  std::optional<Elements> each(const Compute& element) {
    Elements result;
    for (Dims place(dims_.size()); std::ssize(result) < count_;) {
      const Element value = element(place);
      if (!value) return std::nullopt;
      result.push_back(*value);
      for (std::size_t axis = place.size(); axis-- > 0;) {
        if (++place[axis] != dims_[axis]) break;
        place[axis] = 0;
      }
    }
    return result;
  }

  // With `broadcasts`, the place may have more axes than the input, and run past those of size 1.
  Element at(std::size_t input, std::span<const std::int64_t> place, bool broadcasts = false) {
    const Elements* elements = shapes_.elements(node_.input(input));
    const SymbolicShape* shape = shapes_.shape(node_.input(input));
    if (elements == nullptr || shape->size() > place.size()) return std::nullopt;
    place = place.last(shape->size());
    std::int64_t index = 0;
    for (std::size_t axis = 0; axis < place.size(); ++axis) {
      const std::int64_t size = (*shape)[axis].constant;
      const std::int64_t step = broadcasts && size == 1 ? 0 : place[axis];
      if (step < 0 || step >= size || elements->empty()) return std::nullopt;
      index = index * size + step;
    }
    return (*elements)[index];
  }

  Element broadcast_at(std::size_t input, const Dims& place) { return at(input, place, true); }

  std::optional<Elements> fill() {
    const Attribute* value = node_.attribute("value");
    if (value == nullptr || value->tensors.empty()) return Elements(count_);
    const auto elements = elements_of(*value->tensors.front());
    return elements && elements->size() == 1 ? Elements(count_, elements->front()) : std::optional<Elements>();
  }

  // A list of sizes of which only some are known still tells the others.
  std::optional<Elements> concat() {
    if (dims_.size() != 1) return std::nullopt;
    Elements result;
    for (const ValueId part : node_.inputs) {
      if (const Elements* known = shapes_.elements(part)) {
        result.insert(result.end(), known->begin(), known->end());
      } else if (shapes_.type(part) == kInt64 && shapes_.fixed_size(part, 0) == 1) {
        result.push_back(shapes_.sizes().unknown_integer());
      }
    }
    return result;
  }

  std::optional<Elements> gather() {
    const std::size_t axis = *axis_index(node_.int_or("axis", 0), shapes_.rank(node_.input(0)));
    const std::int64_t index_rank = shapes_.rank(node_.input(1));
    const std::int64_t size = shapes_.fixed_size(node_.input(0), static_cast<std::int64_t>(axis));
    return each([&](Dims place) {
      const Element index = at(1, std::span(place).subspan(axis, index_rank));
      if (!index || !index->is_fixed()) return Element();
      const auto first = place.begin() + axis;
      place.insert(place.erase(first, first + index_rank), index->constant + (index->constant < 0 ? size : 0));
      return at(0, place);
    });
  }

  std::optional<Elements> slice() {
    const auto cuts = cuts_of(shapes_, node_);
    if (!cuts || !std::ranges::all_of(*cuts, &Size::is_fixed, &Cut::start)) return std::nullopt;
    return each([&](Dims place) {
      for (std::size_t axis = 0; axis < place.size(); ++axis)
        place[axis] = (*cuts)[axis].start.constant + place[axis] * (*cuts)[axis].step;
      return at(0, place);
    });
  }

  std::optional<Elements> transpose() {
    const Dims order = *permutation(node_, dims_.size());
    return each([&](const Dims& place) {
      Dims from(place.size());
      for (std::size_t axis = 0; axis < place.size(); ++axis) from[order[axis]] = place[axis];
      return at(0, from);
    });
  }

  std::optional<Elements> cast_each() {
    return each([&](const Dims& place) {
      const Element element = at(0, place);
      return element ? cast(*element, shapes_.type(node_.input(0)), shapes_.type(node_.output())) : element;
    });
  }

  std::optional<Elements> where() {
    return each([&](const Dims& place) {
      const Element condition = broadcast_at(0, place);
      return condition && condition->is_fixed() ? broadcast_at(condition->constant != 0 ? 1 : 2, place) : Element();
    });
  }

  std::optional<Elements> arithmetic() {
    const std::size_t last = node_.inputs.size() - 1;
    const ElementType type = shapes_.type(node_.input(0));
    if (count_ == 0 || last > 1 || shapes_.type(node_.input(last)) != type) return std::nullopt;
    return each([&](const Dims& place) {
      const Element a = broadcast_at(0, place);
      const Element b = broadcast_at(last, place);
      if (!a || !b) return Element();
      return type == kFloat ? float_arithmetic(node_.op_type, as_float(*a), as_float(*b))
                            : integer_arithmetic(shapes_.sizes(), node_.op_type, *a, *b);
    });
  }

  Shapes& shapes_;
  const Node& node_;
  Dims dims_;
  std::int64_t count_;
};

}  // namespace

std::optional<Elements> output_elements(Shapes& shapes, const Node& node) {
  const SymbolicShape* shape = shapes.shape(node.output());
  const ElementType type = shapes.type(node.output());
  if (shape == nullptr || !node.is_standard() || node.outputs.size() != 1 || !is_followed(type)) return std::nullopt;
  std::int64_t count = 1;
  for (const Size size : *shape) {
    if (!size.is_fixed() || size.constant > kMostKnownElements) return std::nullopt;
    count *= size.constant;
    if (count > kMostKnownElements) return std::nullopt;
  }
  auto elements = Evaluator(shapes, node, *fixed_sizes(*shape), count).evaluate();
  const auto is_foreign = [&](Size element) {
    const bool fits = type == kInt64 || std::in_range<std::int32_t>(element.constant);
    return !fits || (!element.is_fixed() && (type == kFloat || type == kBool));
  };
  if (!elements || std::ssize(*elements) != count || std::ranges::any_of(*elements, is_foreign)) return std::nullopt;
  return elements;
}

std::optional<Elements> elements_of(const Tensor& tensor) {
  if (!is_followed(tensor.type) || tensor.elements() > kMostKnownElements) return std::nullopt;
  if (tensor.elements() == 0) return Elements();
  if (!tensor.bytes) return std::nullopt;
  if (tensor.type == kInt64) return read_as<std::int64_t>(tensor);
  return tensor.type == kBool ? read_as<std::uint8_t>(tensor) : read_as<std::int32_t>(tensor);
}

TensorPtr tensor_of(ElementType type, Dims dims, const Elements& elements) {
  if (type == kInt64) return write_as<std::int64_t>(type, std::move(dims), elements);
  return type == kBool ? write_as<std::uint8_t>(type, std::move(dims), elements)
                       : write_as<std::int32_t>(type, std::move(dims), elements);
}

float as_float(Size element) { return std::bit_cast<float>(static_cast<std::int32_t>(element.constant)); }

}  // namespace onnxq
