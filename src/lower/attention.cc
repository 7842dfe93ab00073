// MultiHeadAttention is the one fused attention that takes any mask in every runtime. It knows no groups, so the heads
// of a group become further steps of the query: [batch, steps * members, groups * width]. Keys and values are then
// never repeated. The projections keep their own biases, since Transformers.js 3 fails on the node's for one step.
#include <algorithm>
#include <cmath>
#include <utility>

#include "lower/head_order.h"
#include "lower/lowering.h"

namespace onnxq {
namespace {

class AttentionLowering {
 public:
  AttentionLowering(Lowering& lowering, const Node& node)
      : lowering_(lowering),
        context_(lowering.context),
        shapes_(context_.shapes),
        node_(node),
        builder_(lowering.builder_for(node)),
        heads_(shapes_.fixed_size(node.input(0), 1)),
        groups_(shapes_.fixed_size(node.input(1), 1)),
        members_(heads_ / groups_),
        width_(shapes_.fixed_size(node.input(0), 3)),
        value_width_(shapes_.fixed_size(node.input(2), 3)) {}

  bool lower() {
    const std::string_view reason = objection();
    const bool fuses = reason.empty() ? lowering_.fuses("attention") : context_.decline("attention", reason);
    const ValueId result = fuses ? fuse() : spell_out();
    return context_.replace(node_, builder_, result);
  }

 private:
  ValueId key() const { return node_.input(1); }
  ValueId value() const { return node_.input(2); }
  ValueId bias() const { return node_.input(3); }
  ValueId row_factors() const { return node_.input(4); }
  float scale() const { return node_.float_or("scale", 1); }
  // Transformers.js 3 cuts the attribute `scale` to a whole number, so it is 1 or left out.
  bool has_usual_scale() const { return std::abs(scale() * std::sqrt(static_cast<double>(width_)) - 1) < 1e-6; }
  bool has_own_scale() const { return scale() != 1 && !has_usual_scale(); }

  bool has_cache() const { return cache_of(key()) != nullptr && cache_of(value()) != nullptr; }

  // Empty unless standard operators are as fast. Grouped heads always gain, as they are not repeated.
  std::string_view objection() const {
    constexpr std::int64_t kOpsetWithExpand = 8;
    if (builder_.opset() < kOpsetWithExpand) return "the model's opset is older than 8";
    if (has_cache() || members_ > 1) return {};
    if (!is_free(key()) || !is_free(value()))
      return "its keys and values are kept by head, and the fused operator is slower on those";
    return bias() == kAbsent ? "" : "with a mask and no cache, the fused operator is no faster";
  }

  // Whether it can be had with its heads merged at no cost.
  bool is_free(ValueId split) const { return was_split(context_, split, node_) && context_.editor.is_read_once(split); }

  ValueId number(float value) { return builder_.local_constant(make_scalar(value)); }
  ValueId fixed(std::int64_t size) { return builder_.list({size}); }
  ValueId reshape(ValueId input, std::vector<ValueId> sizes) {
    return builder_.op("Reshape", {input, concatenate(builder_, std::move(sizes))});
  }

  ValueId repeated(ValueId shared) {
    if (members_ == 1) return shared;
    Dims sources;
    for (std::int64_t head = 0; head < heads_; ++head) sources.push_back(head / members_);
    return builder_.op("Gather", {shared, builder_.list(sources)}, {int_attribute("axis", 1)});
  }

  ValueId spell_out() {
    const ValueId keys = builder_.transpose(repeated(key()), {0, 1, 3, 2});
    ValueId scores = builder_.op("MatMul", {node_.input(0), keys});
    const float cap = node_.float_or("cap", 0);
    scores = builder_.op("Mul", {scores, number(cap == 0 ? scale() : scale() / cap)});
    if (cap != 0) scores = builder_.op("Mul", {builder_.op("Tanh", {scores}), number(cap)});
    if (bias() != kAbsent) scores = builder_.op("Add", {scores, bias()});
    const ValueId weights = node_.output(1) != kAbsent ? node_.output(1) : builder_.value("Softmax");
    builder_.add(make_node("Softmax", {scores}, {weights}, {int_attribute("axis", 3)}));
    const ValueId result = builder_.op("MatMul", {weights, repeated(value())});
    return row_factors() == kAbsent ? result : builder_.op("Mul", {result, row_factors()});
  }

  // The Concat of a past and the new steps, if the fused node can make it in its place.
  const Node* cache_of(ValueId extended) const {
    const Node* concat = context_.made_by(extended, "Concat", node_);
    const bool fits = concat != nullptr && concat->inputs.size() == 2 &&
                      axis_index(concat->int_or("axis", 0), 4) == 2 && context_.editor.reader_count(extended) == 1 &&
                      context_.editor.is_output(extended) && width_ == value_width_;
    const auto is_whole = [&](ValueId part) {
      return shapes_.rank(part) == 4 && shapes_.fixed_size(part, 1) == groups_ && shapes_.fixed_size(part, 3) == width_;
    };
    return fits && std::ranges::all_of(concat->inputs, is_whole) ? concat : nullptr;
  }

  // Member by member, where it is group by group.
  Dims head_order() const {
    Dims order;
    for (std::int64_t place = 0; place < heads_; ++place) order.push_back(place % groups_ * members_ + place / groups_);
    return order;
  }

  // [batch, steps, outer, inner, width] -> [batch, steps, inner, outer, width]
  ValueId exchanged(ValueId merged, std::int64_t outer, std::int64_t inner, std::int64_t width) {
    const ValueId axes = reshape(merged, {batch_, steps_, builder_.list({outer, inner, width})});
    return builder_.transpose(axes, {0, 1, 3, 2, 4});
  }

  void measure(ValueId query) {
    batch_ = axis_size(builder_, query, 0);
    steps_ = axis_size(builder_, query, 1);
    rows_ = builder_.op("Mul", {steps_, fixed(members_)});
  }

  // As the fused node takes it.
  ValueId prepare_query() {
    ValueId query = merge_heads(context_, builder_, node_.input(0), node_);
    if (members_ == 1) {
      measure(query);
    } else {
      const ValueId ordered = groups_ == 1 ? query : reorder_query(context_, node_, query, head_order());
      measure(ordered != kAbsent ? ordered : query);
      query = ordered != kAbsent ? ordered : exchanged(query, groups_, members_, width_);
      query = reshape(query, {batch_, rows_, fixed(groups_ * width_)});
    }
    return has_own_scale() ? builder_.op("Mul", {query, number(scale())}) : query;
  }

  ValueId members_as_heads(ValueId result) {
    const bool is_free =
        groups_ == 1 || (has_same_factors_for_heads() && reorder_reader(lowering_, node_, head_order()));
    if (!is_free) result = exchanged(result, members_, groups_, value_width_);
    return reshape(result, {batch_, steps_, fixed(heads_ * value_width_)});
  }

  // Transformers.js 3 takes no bias that broadcasts, and onnxruntime 1.20.1 misreads one.
  ValueId whole_bias(ValueId total) {
    const ValueId shape = concatenate(builder_, {batch_, fixed(heads_), steps_, total});
    const ValueId whole = builder_.op("Expand", {bias(), shape});
    if (members_ == 1) return whole;
    const ValueId grouped = reshape(whole, {batch_, builder_.list({groups_, members_}), steps_, total});
    const ValueId by_step = builder_.transpose(grouped, {0, 1, 3, 2, 4});
    return reshape(by_step, {batch_, fixed(groups_), rows_, total});
  }

  bool has_same_factors_for_heads() const {
    return shapes_.rank(row_factors()) < 3 || shapes_.fixed_size(row_factors(), -3) == 1;
  }

  ValueId fuse() {
    std::vector<Attribute> attributes = {int_attribute("num_heads", groups_)};
    if (!has_usual_scale()) attributes.push_back(float_attribute("scale", 1));
    std::vector<ValueId> inputs = {prepare_query(), key(), value()};
    std::vector<ValueId> outputs = {builder_.value("MultiHeadAttention")};

    const Node* keys = cache_of(key());
    const Node* values = cache_of(value());
    const bool has_cache = this->has_cache();
    ValueId total = kAbsent;
    // Runtimes take keys and values by head only if they have one width.
    if (has_cache || width_ != value_width_ || (is_free(key()) && is_free(value()))) {
      inputs[1] = merge_heads(context_, builder_, has_cache ? keys->input(1) : key(), node_);
      inputs[2] = merge_heads(context_, builder_, has_cache ? values->input(1) : value(), node_);
      total = axis_size(builder_, inputs[1], 1);
    } else {
      total = axis_size(builder_, key(), 2);
    }

    inputs.resize(8, kAbsent);
    if (has_cache) {
      total = builder_.op("Add", {axis_size(builder_, keys->input(0), 2), total});
      inputs[6] = keys->input(0);
      inputs[7] = values->input(0);
      outputs.insert(outputs.end(), {key(), value()});
    }
    if (bias() != kAbsent) inputs[5] = whole_bias(total);
    while (inputs.back() == kAbsent) inputs.pop_back();
    ValueId result = builder_
                         .add(make_node("MultiHeadAttention", std::move(inputs), std::move(outputs),
                                        std::move(attributes), kMicrosoftDomain))
                         .output();
    for (const Node* concat : {keys, values}) {
      if (!has_cache) break;
      context_.editor.erase(*concat);
      context_.editor.erase_unused(concat->input(1));
    }
    return finish(members_ > 1 ? members_as_heads(result) : result);
  }

  ValueId finish(ValueId merged) {
    if (row_factors() == kAbsent) return split_heads(builder_, merged, heads_, value_width_);
    if (!has_same_factors_for_heads())
      return builder_.op("Mul", {split_heads(builder_, merged, heads_, value_width_), row_factors()});
    const ValueId factors =
        shapes_.rank(row_factors()) == 4 ? builder_.along("Squeeze", row_factors(), {1}) : row_factors();
    // The Reshape changes nothing, but shows later rules that the factors add no rows.
    const ValueId shape = concatenate(builder_, {batch_, steps_, fixed(1)});
    return split_heads(
        builder_,
        builder_.op("Mul", {merged, builder_.op("Reshape", {builder_.op("Expand", {factors, shape}), shape})}), heads_,
        value_width_);
  }

  Lowering& lowering_;
  PassContext& context_;
  Shapes& shapes_;
  const Node& node_;
  Builder builder_;
  std::int64_t heads_;
  std::int64_t groups_;
  std::int64_t members_;  // Heads in each group.
  std::int64_t width_;
  std::int64_t value_width_;
  // Lists of one size.
  ValueId batch_ = kAbsent;
  ValueId steps_ = kAbsent;
  ValueId rows_ = kAbsent;  // Steps times members.
};

}  // namespace

bool lower_attention(Lowering& lowering, const Node& node) { return AttentionLowering(lowering, node).lower(); }

}  // namespace onnxq
