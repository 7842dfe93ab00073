#include "graph/shape_rules.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "graph/limits.h"
#include "graph/raised.h"

namespace onnxq {
namespace {

using Result = std::vector<SymbolicShape>;

Result one(SymbolicShape shape) {
  Result result;
  result.push_back(std::move(shape));
  return result;
}

SymbolicShape broadcast(Sizes& sizes, SymbolicShape a, const SymbolicShape& b) {
  if (a.size() < b.size()) a.insert(a.begin(), b.size() - a.size(), Size{1});
  const std::size_t skipped = a.size() - b.size();
  for (std::size_t axis = 0; axis < b.size(); ++axis) a[skipped + axis] = sizes.broadcast(a[skipped + axis], b[axis]);
  return a;
}

// The rules for one node. Each may rely on the rank of the first input being known, unless its row says otherwise.
class Rules {
 public:
  Rules(Shapes& shapes, const Node& node)
      : shapes_(shapes), sizes_(shapes.sizes()), node_(node), x_(shapes.shape(node.input(0))) {}

  bool knows_input() const { return x_ != nullptr; }

  Result same() { return one(*x_); }

  Result elementwise() {
    SymbolicShape result;
    for (const ValueId input : node_.inputs) {
      const SymbolicShape* operand = shapes_.shape(input);
      if (operand == nullptr) return {};
      result = broadcast(sizes_, std::move(result), *operand);
    }
    return one(std::move(result));
  }

  // Its last output is the sum that it normalises.
  Result skip_norm() { return {*x_, unknowns(x_->size()), unknowns(x_->size()), *x_}; }

  Result block_product() {
    if (x_->empty()) return {};
    SymbolicShape result = *x_;
    result.back() = {node_.int_or("N", -1)};
    return one(std::move(result));
  }

  Result matmul() {
    const SymbolicShape* w = input(1);
    if (w == nullptr || x_->size() < 2 || w->size() < 2) return {};
    SymbolicShape result = broadcast(sizes_, {x_->begin(), x_->end() - 2}, {w->begin(), w->end() - 2});
    result.insert(result.end(), {x_->end()[-2], w->back()});
    return one(std::move(result));
  }

  Result gemm() {
    const SymbolicShape* w = input(1);
    if (w == nullptr || x_->size() != 2 || w->size() != 2) return {};
    return one({(*x_)[node_.int_or("transA", 0) != 0 ? 1 : 0], (*w)[node_.int_or("transB", 0) != 0 ? 0 : 1]});
  }

  Result attention() {
    const SymbolicShape* value = input(2);
    if (value == nullptr || x_->size() != 4 || value->size() != 4) return {};
    return one({(*x_)[0], (*x_)[1], (*x_)[2], value->back()});
  }

  Result multi_head_attention() {
    const SymbolicShape* key = input(1);
    const SymbolicShape* value = input(2);
    if (key == nullptr || value == nullptr || x_->size() != 3 || value->size() < 3 || key->size() < 3) return {};
    const Size width = value->size() == 3 ? value->back() : sizes_.multiply((*value)[1], value->back());
    Result result = one({(*x_)[0], (*x_)[1], width});
    for (const SymbolicShape* past : {input(6), input(7)}) {
      if (past == nullptr || past->size() != 4 || key->size() != 3 || node_.input(8) != kAbsent) break;
      result.push_back({(*x_)[0], (*past)[1], sizes_.add((*past)[2], (*key)[1]), (*past)[3]});
    }
    return result;
  }

  // Its result has the shape of a query that is not packed with the keys and values.
  Result group_query_attention() { return input(1) != nullptr && x_->size() == 3 ? one(*x_) : Result(); }

  Result shape() {
    const auto axes = measured_axes(shapes_, node_);
    return one({axes ? Size{std::ssize(*axes)} : sizes_.unknown()});
  }

  Result scalar() { return one({}); }

  Result filled() {
    const auto target = listed(0);
    return target ? one(not_negative(*target)) : Result();
  }

  Result expand() {
    const auto target = listed(1);
    return target ? one(broadcast(sizes_, *x_, not_negative(*target))) : Result();
  }

  Result tile() {
    auto result = listed(1);
    if (!result || result->size() != x_->size()) return one(unknowns(x_->size()));
    for (std::size_t axis = 0; axis < x_->size(); ++axis)
      (*result)[axis] = sizes_.multiply((*result)[axis], (*x_)[axis]);
    return one(not_negative(*result));
  }

  Result range() {
    const Elements* start = shapes_.elements(node_.input(0));
    const Elements* limit = shapes_.elements(node_.input(1));
    if (start == nullptr || limit == nullptr || start->size() != 1 || limit->size() != 1 ||
        shapes_.integers(node_.input(2)) != Dims{1})
      return one(unknowns(1));
    return one({sizes_.greatest(sizes_.subtract(limit->front(), start->front()), {})});
  }

  // A size that turns out to be 0 would copy the input's instead. That matters for empty tensors alone.
  Result reshape() {
    auto result = listed(1);
    if (!result) return {};
    std::optional<std::size_t> open;
    for (std::size_t axis = 0; axis < result->size(); ++axis) {
      Size& size = (*result)[axis];
      if (size == Size{-1}) {
        if (std::exchange(open, axis)) return {};
        size = {1};
      } else if (size == Size{0} && node_.int_or("allowzero", 0) == 0) {
        size = x_ != nullptr && axis < x_->size() ? (*x_)[axis] : sizes_.unknown();
      }
    }
    result = not_negative(*result);
    if (open) (*result)[*open] = x_ != nullptr ? remainder(*x_, *result) : sizes_.unknown();
    return one(std::move(*result));
  }

  Result flatten() {
    const std::int64_t given = node_.int_or("axis", 1);
    const auto axis = given == std::ssize(*x_) ? x_->size() : axis_index(given, x_->size());
    if (!axis) return {};
    return one({sizes_.product(std::span(*x_).first(*axis)), sizes_.product(std::span(*x_).subspan(*axis))});
  }

  Result unsqueeze() {
    const auto axes = shapes_.setting(node_, "axes", 1);
    const auto added = axes ? marked(*axes, x_->size() + axes->size()) : std::nullopt;
    if (!added) return {};
    SymbolicShape result;
    auto next = x_->begin();
    for (const bool is_new : *added) result.push_back(is_new ? Size{1} : *next++);
    return one(std::move(result));
  }

  Result squeeze() {
    const auto axes = shapes_.setting(node_, "axes", 1);
    return axes && !axes->empty() ? reduced(*axes, false) : Result();
  }

  Result reduce() {
    const auto axes = shapes_.setting(node_, "axes", 1);
    if (!axes) return {};
    if (axes->empty() && node_.int_or("noop_with_empty_axes", 0) != 0) return same();
    const bool keeps = node_.int_or("keepdims", 1) != 0;
    return axes->empty() ? one(SymbolicShape(keeps ? x_->size() : 0, Size{1})) : reduced(*axes, keeps);
  }

  Result arg_reduce() { return reduced({node_.int_or("axis", 0)}, node_.int_or("keepdims", 1) != 0); }

  Result global_pool() {
    SymbolicShape result = *x_;
    std::ranges::fill(result | std::views::drop(2), Size{1});
    return one(std::move(result));
  }

  Result transpose() {
    const auto order = permutation(node_, x_->size());
    if (!order) return {};
    SymbolicShape result;
    for (const std::int64_t axis : *order) result.push_back((*x_)[axis]);
    return one(std::move(result));
  }

  // The other axes are equal in all inputs. The last is taken, since a cache comes before the new steps.
  Result concat() {
    const auto joined = axis_index(node_.int_or("axis", 1), x_->size());
    if (!joined) return {};
    SymbolicShape result = *x_;
    for (const ValueId part : node_.inputs | std::views::drop(1)) {
      const SymbolicShape* other = shapes_.shape(part);
      if (other == nullptr || other->size() != result.size()) return one(unknowns(result.size()));
      for (std::size_t axis = 0; axis < result.size(); ++axis) {
        if (axis == *joined) result[axis] = sizes_.add(result[axis], (*other)[axis]);
        if (axis != *joined && !result[axis].is_fixed()) result[axis] = (*other)[axis];
      }
    }
    return one(std::move(result));
  }

  Result split() {
    const auto axis = axis_index(node_.int_or("axis", 0), x_->size());
    if (!axis) return {};
    const auto parts = shapes_.setting(node_, "split", 1);
    const Size whole = (*x_)[*axis];
    const std::int64_t count = std::ssize(node_.outputs);
    const bool is_even = parts && parts->empty() && whole.is_fixed() && whole.constant % count == 0;
    Result result(node_.outputs.size(), *x_);
    for (std::size_t index = 0; index < result.size(); ++index) {
      Size& size = result[index][*axis];
      if (parts && std::ssize(*parts) == count) {
        size = {(*parts)[index]};
      } else {
        size = is_even ? Size{whole.constant / count} : sizes_.unknown();
      }
    }
    return result;
  }

  Result slice() {
    const auto cuts = cuts_of(shapes_, node_);
    if (!cuts) return one(unknowns(x_->size()));
    SymbolicShape result;
    for (const Cut& cut : *cuts) result.push_back(cut.length);
    return one(std::move(result));
  }

  Result gather() {
    const SymbolicShape* indices = input(1);
    const auto axis = axis_index(node_.int_or("axis", 0), x_->size());
    if (indices == nullptr || !axis) return {};
    SymbolicShape result = *x_;
    result.insert(result.erase(result.begin() + *axis), indices->begin(), indices->end());
    return one(std::move(result));
  }

  Result gather_nd() {
    const SymbolicShape* indices = input(1);
    if (indices == nullptr || indices->empty() || node_.int_or("batch_dims", 0) != 0) return {};
    const Size depth = indices->back();
    if (!depth.is_fixed() || depth.constant < 1 || depth.constant > std::ssize(*x_)) return {};
    SymbolicShape result(indices->begin(), indices->end() - 1);
    result.insert(result.end(), x_->begin() + depth.constant, x_->end());
    return one(std::move(result));
  }

  Result like_indices() { return input(1) != nullptr ? one(*input(1)) : Result(); }

  Result same_rank() { return one(unknowns(x_->size())); }

  Result pad() {
    const auto pads = shapes_.setting(node_, "pads", 1);
    if (!pads || pads->size() != 2 * x_->size() || node_.input(3) != kAbsent) return same_rank();
    SymbolicShape result = *x_;
    for (std::size_t index = 0; index < pads->size(); ++index)
      result[index % x_->size()] = sizes_.add(result[index % x_->size()], {(*pads)[index]});
    return one(std::move(result));
  }

  Result conv() {
    const SymbolicShape* filters = input(1);
    if (filters == nullptr || filters->size() != x_->size() || x_->size() < 3) return same_rank();
    return slide(filters->front(), fixed_sizes({filters->begin() + 2, filters->end()}).value_or(Dims()));
  }

  Result conv_transpose() {
    const SymbolicShape* filters = input(1);
    if (filters == nullptr || filters->size() != x_->size() || x_->size() < 3) return same_rank();
    return slide(sizes_.multiply((*filters)[1], {node_.int_or("group", 1)}), {});
  }

  Result pool() {
    if (x_->size() < 3) return {};
    return slide((*x_)[1], node_.int_or("ceil_mode", 0) == 0 ? per_axis("kernel_shape", 0, 0) : Dims());
  }

 private:
  const SymbolicShape* input(std::size_t index) { return shapes_.shape(node_.input(index)); }

  SymbolicShape unknowns(std::size_t rank) {
    SymbolicShape result(rank);
    for (Size& size : result) size = sizes_.unknown();
    return result;
  }

  SymbolicShape not_negative(SymbolicShape sizes) {
    for (Size& size : sizes) size = sizes_.is_at_least(size, {}) ? size : sizes_.unknown();
    return sizes;
  }

  // An input that lists one integer for each axis.
  std::optional<SymbolicShape> listed(std::size_t index) {
    const ValueId list = node_.input(index);
    if (shapes_.rank(list) != 1 || shapes_.type(list) != ElementType::kInt64) return std::nullopt;
    if (const Elements* known = shapes_.elements(list)) return *known;
    const std::int64_t count = shapes_.fixed_size(list, 0);
    if (count < 0 || std::cmp_greater(count, limits::kRank)) return std::nullopt;
    SymbolicShape result(count);
    for (Size& size : result) size = sizes_.unknown_integer();
    return result;
  }

  // The product of `whole` over that of `taken`. Equal axes cancel first, since sums cannot be divided by.
  //
  // The dynamo exporter reads a size from any input that has it. It names only axes alike that it has proved equal,
  // and its Reshapes are those with allowzero.
  Size remainder(SymbolicShape whole, SymbolicShape taken) {
    const bool names_hold = node_.int_or("allowzero", 0) != 0;
    for (Size& size : taken) {
      auto twin = std::ranges::find(whole, size);
      if (twin == whole.end() && names_hold)
        twin = std::ranges::find_if(whole, [&](Size axis) { return shapes_.are_declared_equal(axis, size); });
      if (twin != whole.end() && !size.is_fixed()) *twin = size = {1};
    }
    const Size elements = sizes_.product(whole);
    return not_negative({sizes_.divide(elements, sizes_.product(taken))}).front();
  }

  static std::optional<std::vector<bool>> marked(const Dims& axes, std::size_t rank) {
    std::vector<bool> marks(rank);
    for (const std::int64_t axis : axes) {
      const auto index = axis_index(axis, rank);
      if (!index || marks[*index]) return std::nullopt;
      marks[*index] = true;
    }
    return marks;
  }

  Result reduced(const Dims& axes, bool keeps) {
    const auto gone = marked(axes, x_->size());
    if (!gone) return {};
    SymbolicShape result;
    for (std::size_t axis = 0; axis < x_->size(); ++axis) {
      if (keeps || !(*gone)[axis]) result.push_back((*gone)[axis] ? Size{1} : (*x_)[axis]);
    }
    return one(std::move(result));
  }

  Dims per_axis(std::string_view name, std::size_t count, std::int64_t fallback) const {
    const Attribute* given = node_.attribute(name);
    return given != nullptr ? given->ints : Dims(count, fallback);
  }

  // Without a window, only the batch and the channels are known.
  Result slide(Size channels, const Dims& window) {
    const std::size_t count = x_->size() - 2;
    const Dims strides = per_axis("strides", count, 1);
    const Dims dilations = per_axis("dilations", count, 1);
    const Dims pads = per_axis("pads", 2 * count, 0);
    const Attribute* automatic = node_.attribute("auto_pad");
    const bool is_plain = window.size() == count && strides.size() == count && dilations.size() == count &&
                          pads.size() == 2 * count &&
                          (automatic == nullptr || automatic->strings == std::vector<std::string>{"NOTSET"});
    SymbolicShape result = {x_->front(), channels};
    for (std::size_t axis = 0; axis < count; ++axis) {
      if (!is_plain) {
        result.push_back(sizes_.unknown());
        continue;
      }
      const Size reach = sizes_.add(sizes_.multiply(sizes_.add({window[axis]}, {-1}), {dilations[axis]}), {1});
      const Size padded = sizes_.add((*x_)[2 + axis], sizes_.add({pads[axis]}, {pads[count + axis]}));
      result.push_back(sizes_.add(sizes_.divide(sizes_.subtract(padded, reach), {strides[axis]}), {1}));
    }
    return one(not_negative(std::move(result)));
  }

  Shapes& shapes_;
  Sizes& sizes_;
  const Node& node_;
  const SymbolicShape* x_;
};

struct Row {
  Result (Rules::*rule)();
  std::string_view op_types;  // Separated by spaces.
  std::string_view domain = {};
  bool needs_input = true;
};

constexpr auto kRows = std::to_array<Row>({
    {&Rules::same,
     "Abs Acos Asin Atan BatchNormalization Cast CastLike Ceil Celu Clip Cos Cosh CumSum DequantizeLinear Dropout "
     "DynamicQuantizeLinear Elu Erf Exp Floor "
     "Gelu GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization "
     "LeakyRelu Log LogSoftmax LpNormalization Mish Neg Not PRelu RMSNormalization Reciprocal Relu Round "
     "ScatterElements ScatterND Selu Sigmoid Sign SimplifiedLayerNormalization Sin Sinh Softmax Softplus Softsign "
     "Sqrt Swish Tan Tanh Trilu"},
    {&Rules::elementwise,
     "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor"},
    {&Rules::reduce,
     "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"},
    {&Rules::arg_reduce, "ArgMax ArgMin"},
    {&Rules::global_pool, "GlobalAveragePool GlobalMaxPool"},
    {&Rules::matmul, "MatMul MatMulInteger"},
    {&Rules::gemm, "Gemm"},
    {&Rules::conv, "Conv"},
    {&Rules::conv_transpose, "ConvTranspose"},
    {&Rules::pool, "AveragePool MaxPool"},
    {&Rules::expand, "Expand"},
    {&Rules::tile, "Tile"},
    {&Rules::flatten, "Flatten"},
    {&Rules::unsqueeze, "Unsqueeze"},
    {&Rules::squeeze, "Squeeze"},
    {&Rules::transpose, "Transpose"},
    {&Rules::concat, "Concat"},
    {&Rules::split, "Split"},
    {&Rules::slice, "Slice"},
    {&Rules::gather, "Gather"},
    {&Rules::gather_nd, "GatherND"},
    {&Rules::like_indices, "GatherElements"},
    {&Rules::pad, "Pad"},
    {&Rules::same_rank, "DepthToSpace Resize SpaceToDepth Upsample"},
    {&Rules::shape, "Shape", {}, false},
    {&Rules::scalar, "Size", {}, false},
    {&Rules::filled, "ConstantOfShape", {}, false},
    {&Rules::range, "Range", {}, false},
    {&Rules::reshape, "Reshape", {}, false},
    {&Rules::same, "BiasGelu FastGelu Gelu QuickGelu RotaryEmbedding", kMicrosoftDomain},
    {&Rules::skip_norm, "SkipLayerNormalization SkipSimplifiedLayerNormalization", kMicrosoftDomain},
    {&Rules::block_product, "MatMulBnb4 MatMulNBits", kMicrosoftDomain},
    {&Rules::group_query_attention, "GroupQueryAttention", kMicrosoftDomain},
    {&Rules::multi_head_attention, "MultiHeadAttention", kMicrosoftDomain},
    {&Rules::same, "Gelu LayerNorm RmsNorm Rotary Swish TanhGelu", raised::kDomain},
    {&Rules::attention, "Attention", raised::kDomain},
});

const Row* find_row(const Node& node) {
  static const auto kIndex = [] {
    std::unordered_multimap<std::string_view, const Row*> index;
    for (const Row& row : kRows) {
      for (const auto word : std::views::split(row.op_types, ' '))
        index.emplace(std::string_view(word.begin(), word.end()), &row);
    }
    return index;
  }();
  for (auto [entry, end] = kIndex.equal_range(node.op_type); entry != end; ++entry) {
    if (entry->second->domain.empty() ? node.is_standard() : entry->second->domain == node.domain) return entry->second;
  }
  return nullptr;
}

// A bound of a Slice as a place from `first` to `last`; empty if its sign is not known.
std::optional<Size> place_of(Sizes& sizes, Size bound, Size size, Size first, Size last) {
  if (sizes.is_at_least(bound, {})) return sizes.least(bound, last);
  if (!bound.is_fixed()) return std::nullopt;
  return sizes.greatest(sizes.add(bound, size), first);
}

Cut cut_of(Sizes& sizes, Size size, Size start, Size end, std::int64_t step) {
  constexpr std::int64_t kLongestStep = 1 << 30;
  const bool is_forward = step > 0;
  const Size last = is_forward ? size : sizes.add(size, {-1});
  const auto from = place_of(sizes, start, size, {}, last);
  const auto to = place_of(sizes, end, size, {is_forward ? 0 : -1}, last);
  if (!from || !to || step > kLongestStep || step < -kLongestStep || (!is_forward && size.constant <= 0))
    return {sizes.unknown(), sizes.unknown(), step};
  const Size span = sizes.greatest(is_forward ? sizes.subtract(*to, *from) : sizes.subtract(*from, *to), {});
  const std::int64_t stride = std::abs(step);
  return {*from, sizes.divide(sizes.add(span, {stride - 1}), {stride}), step};
}

}  // namespace

std::vector<SymbolicShape> output_shapes(Shapes& shapes, const Node& node) {
  const Row* row = find_row(node);
  if (row == nullptr) return {};
  Rules rules(shapes, node);
  return rules.knows_input() || !row->needs_input ? (rules.*row->rule)() : Result();
}

std::optional<std::vector<Cut>> cuts_of(Shapes& shapes, const Node& slice) {
  const auto bounds = [&](std::string_view name, std::size_t input) -> std::optional<Elements> {
    Elements listed;
    if (const Attribute* attribute = slice.attribute(name)) {
      for (const std::int64_t bound : attribute->ints) listed.push_back({bound});
    } else if (const Elements* known = shapes.elements(slice.input(input))) {
      listed = *known;
    } else if (shapes.fixed_size(slice.input(input), 0) == 1) {
      listed = {shapes.sizes().unknown_integer()};
    }
    return listed.empty() ? std::nullopt : std::optional(std::move(listed));
  };
  const SymbolicShape* x = shapes.shape(slice.input(0));
  const auto starts = bounds("starts", 1);
  const auto ends = bounds("ends", 2);
  const auto axes = shapes.setting(slice, "axes", 3);
  const auto steps = shapes.setting(slice, "steps", 4);
  if (x == nullptr || !starts || !ends || !axes || !steps || ends->size() != starts->size()) return std::nullopt;
  for (const Dims* list : {&*axes, &*steps}) {
    if (!list->empty() && list->size() != starts->size()) return std::nullopt;
  }

  std::vector<Cut> cuts;
  for (const Size size : *x) cuts.push_back({{}, size});
  for (std::size_t index = 0; index < starts->size(); ++index) {
    const auto axis = axis_index(axes->empty() ? static_cast<std::int64_t>(index) : (*axes)[index], x->size());
    const std::int64_t step = steps->empty() ? 1 : (*steps)[index];
    if (!axis || step == 0) return std::nullopt;
    cuts[*axis] = cut_of(shapes.sizes(), (*x)[*axis], (*starts)[index], (*ends)[index], step);
  }
  return cuts;
}

std::optional<SymbolicShape> measured_axes(Shapes& shapes, const Node& node) {
  const SymbolicShape* x = shapes.shape(node.input(0));
  if (x == nullptr) return std::nullopt;
  const std::int64_t rank = std::ssize(*x);
  const auto place = [&](std::int64_t bound) {
    return std::clamp<std::int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  const std::int64_t start = place(node.int_or("start", 0));
  return SymbolicShape(x->begin() + start, x->begin() + std::max(start, place(node.int_or("end", rank))));
}

}  // namespace onnxq
