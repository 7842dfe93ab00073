// MatMul(Softmax(masks(scale * MatMul(query, key'))), value).
//
// Masks are not interpreted. The same steps are applied to a score of zero, which gives the bias. So whatever a mask
// means for padding, for windows or for positions, it still means.
#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <ranges>
#include <vector>

#include "graph/pattern.h"
#include "graph/raised.h"
#include "passes/rules.h"

namespace onnxq {
namespace {

constexpr std::string_view kName = "attention";
constexpr int kMostSteps = 8;
// Any score vanishes when it is added to a float32 this low, so that replacing a score by it is the same as adding it.
constexpr float kAbsorbing = -1e30F;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

class Matcher {
 public:
  Matcher(PassContext& context, const Node& root) : context_(context), shapes_(context.shapes), root_(root) {}

  bool raise() {
    if (!find_softmax() || !find_scores(softmax_->input(0), kMostSteps)) return false;
    if (shapes_.type(root_.output()) != ElementType::kFloat) return context_.decline(kName, kNotFloat32);
    if (const auto reason = context_.objection_to_fusing(nodes_); !reason.empty())
      return context_.decline(kName, reason);
    if (!find_operands()) return context_.decline(kName, "it is not known to have a fixed number of heads and width");
    if (!is_over_keys()) return context_.decline(kName, "its softmax is not over the keys");
    if (const std::string_view reason = objection_to_steps(); !reason.empty()) return context_.decline(kName, reason);
    return emit();
  }

 private:
  // A node between the product and the softmax, and the input by which the scores enter it.
  struct Step {
    const Node* node = nullptr;
    std::size_t scores = 0;
  };

  const Node* made_by(ValueId value, std::string_view op_type) const { return context_.made_by(value, op_type, root_); }

  // PyTorch gives zeros, and not NaN, for a row in which everything is masked.
  bool find_softmax() {
    using namespace pattern;
    static const Pattern kGuarded = op("Where", {op("IsNaN", {any(0)}), number(0), any(0)});
    ValueId weights = root_.input(0);
    if (const Node* where = made_by(weights, "Where")) {
      const auto found = match(shapes_, kGuarded, *where);
      if (!found) return false;
      nodes_.insert(nodes_.end(), found->nodes.begin(), found->nodes.end());
      weights = (*found)[0];
      clears_empty_rows_ = true;
    }
    softmax_ = made_by(weights, "Softmax");
    nodes_.push_back(softmax_);
    return softmax_ != nullptr;
  }

  bool find_scores(ValueId value, int steps_left) {
    const Node* node = context_.maker(value, root_);
    if (node == nullptr || !node->is_standard() || steps_left == 0) return false;
    nodes_.push_back(node);
    if (node->is("MatMul")) {
      product_ = node;
      return true;
    }
    std::vector<std::size_t> ways;
    if (node->is("Add") || node->is("Mul") || node->is("Max")) ways = {0, 1};
    if (node->is("Div") || node->is("Sub") || node->is("Reshape")) ways = {0};
    if (node->is("Where")) ways = {1, 2};
    for (const std::size_t way : ways) {
      if (!find_scores(node->input(way), steps_left - 1)) continue;
      steps_.push_back({node, way});
      return true;
    }
    nodes_.pop_back();
    return false;
  }

  // Moves the numbers that multiply a value into the scale.
  ValueId unscaled(ValueId value) {
    for (int step = 0; step < kMostSteps; ++step) {
      const Node* node = context_.maker(value, root_);
      if (node == nullptr) break;
      const std::size_t side = node->is("Mul") && shapes_.number(node->input(0)) ? 1 : 0;
      if (shapes_.rank(node->input(side)) != shapes_.rank(value) || !take_scale({node, side})) break;
      value = node->input(side);
    }
    return value;
  }

  bool take_scale(const Step& step) {
    if (!step.node->is("Mul") && !step.node->is("Div")) return false;
    const auto number = shapes_.number(step.node->input(1 - step.scores));
    if (!number || !std::isnormal(*number)) return false;
    scale_ *= step.node->is("Mul") ? *number : 1.0 / *number;
    return true;
  }

  // Older exports join batch and heads into one axis for the products.
  ValueId with_heads(ValueId value) {
    const Node* reshape = made_by(value, "Reshape");
    if (shapes_.rank(value) != 3 || reshape == nullptr) return value;
    const SymbolicShape* from = shapes_.shape(reshape->input(0));
    const bool joins = from != nullptr && from->size() == 4 && *shapes_.shape(value) == joined(*from);
    return joins ? reshape->input(0) : value;
  }

  SymbolicShape joined(const SymbolicShape& axes) {
    return {shapes_.sizes().multiply(axes[0], axes[1]), axes[2], axes[3]};
  }

  // Sets key_, or else transposed_key_.
  void find_key() {
    transposed_key_ = unscaled(product_->input(1));
    // The dynamo exporter transposes three axes, between two Reshapes.
    const Node* reshape = made_by(transposed_key_, "Reshape");
    const Node* transpose = made_by(reshape != nullptr ? reshape->input(0) : transposed_key_, "Transpose");
    if (transpose == nullptr) return;
    const std::int64_t rank = shapes_.rank(transpose->input(0));
    const auto order = rank > 0 ? permutation(*transpose, rank) : std::nullopt;
    if (order != Dims{0, 1, 3, 2} && order != Dims{0, 2, 1}) return;
    const ValueId key = with_heads(transpose->input(0));
    if (shapes_.rank(key) != 4) return;
    SymbolicShape turned = *shapes_.shape(key);
    std::swap(turned[2], turned[3]);
    const SymbolicShape* given = shapes_.shape(transposed_key_);
    if (reshape == nullptr || (given != nullptr && *given == turned)) key_ = unscaled(key);
  }

  // Whether it takes each step of the second of four axes equally often, and in order.
  bool picks_groups(const Node& gather) {
    const auto sources = shapes_.integers(gather.input(1));
    const std::int64_t groups = shapes_.fixed_size(gather.input(0), 1);
    if (gather.int_or("axis", 0) != 1 || shapes_.rank(gather.input(0)) != 4 || shapes_.rank(gather.input(1)) != 1 ||
        !sources || sources->empty() || groups <= 0 || std::ssize(*sources) % groups != 0)
      return false;
    const std::int64_t members = std::ssize(*sources) / groups;
    std::int64_t head = 0;
    return std::ranges::all_of(*sources, [&](std::int64_t source) { return source == head++ / members; });
  }

  // What [batch, heads, steps, width] was made from by giving each head of a group its own copy, or kAbsent.
  ValueId before_repeating(ValueId value) {
    if (const Node* gather = made_by(value, "Gather")) return picks_groups(*gather) ? gather->input(0) : kAbsent;
    const Node* reshape = made_by(value, "Reshape");
    const Node* expand = reshape != nullptr ? context_.maker(reshape->input(0), root_) : nullptr;
    if (expand == nullptr || !(expand->is("Expand") || expand->is("Tile"))) return kAbsent;
    const Node* unsqueeze = context_.maker(expand->input(0), root_);
    if (unsqueeze == nullptr || !(unsqueeze->is("Unsqueeze") || unsqueeze->is("Reshape"))) return kAbsent;
    const ValueId source = unsqueeze->input(0);
    const std::int64_t copies = shapes_.fixed_size(expand->output(), 2);
    if (shapes_.rank(source) != 4 || shapes_.fixed_size(source, 1) <= 0 || copies <= 0) return kAbsent;
    const SymbolicShape& s = *shapes_.shape(source);
    const auto has = [&](ValueId of, const SymbolicShape& axes) {
      return shapes_.shape(of) != nullptr && *shapes_.shape(of) == axes;
    };
    const bool repeats = has(unsqueeze->output(), {s[0], s[1], {1}, s[2], s[3]}) &&
                         has(expand->output(), {s[0], s[1], {copies}, s[2], s[3]}) &&
                         has(value, {s[0], shapes_.sizes().multiply(s[1], {copies}), s[2], s[3]});
    return repeats ? source : kAbsent;
  }

  bool find_operands() {
    query_ = unscaled(with_heads(unscaled(product_->input(0))));
    value_ = with_heads(root_.input(1));
    find_key();
    const ValueId keys = key_ != kAbsent ? key_ : transposed_key_;
    const std::int64_t rank = shapes_.rank(root_.output());
    const auto fits = [&](ValueId operand, std::int64_t width_axis) {
      return shapes_.rank(operand) == 4 && shapes_.fixed_size(operand, 1) == shapes_.fixed_size(query_, 1) &&
             shapes_.fixed_size(operand, 1) > 0 && shapes_.fixed_size(operand, width_axis) > 0 &&
             shapes_.are_declared_equal(shapes_.shape(operand)->front(), shapes_.shape(query_)->front());
    };
    const auto has_rank = [&](ValueId operand) { return shapes_.rank(operand) == rank; };
    if (!fits(query_, 3) || !fits(value_, 3) || !fits(keys, key_ != kAbsent ? 3 : 2) ||
        !std::ranges::all_of(product_->inputs, has_rank) || !std::ranges::all_of(root_.inputs, has_rank))
      return false;
    const SymbolicShape& query = *shapes_.shape(query_);
    scores_ = {query[0], query[1], query[2], (*shapes_.shape(keys))[key_ != kAbsent ? 2 : 3]};

    const ValueId shared_key = before_repeating(key_);
    const ValueId shared_value = before_repeating(value_);
    if (shared_key != kAbsent && shapes_.fixed_size(shared_key, 1) == shapes_.fixed_size(shared_value, 1)) {
      key_ = shared_key;
      value_ = shared_value;
    }
    return true;
  }

  bool is_over_keys() {
    const std::int64_t axis = softmax_->int_or("axis", context_.editor.model().opset() >= 13 ? -1 : 1);
    return axis == -1 || axis == shapes_.rank(softmax_->output()) - 1;
  }

  bool broadcasts_to_scores(ValueId mask) {
    const SymbolicShape* shape = shapes_.shape(mask);
    if (shape == nullptr || shape->size() > 4) return false;
    return std::ranges::equal(*shape, std::span(scores_).last(shape->size()),
                              [](Size own, Size scores) { return own == Size{1} || scores != Size{1}; });
  }

  // Empty if the steps are scales and then masks, which are left in masks_.
  std::string_view objection_to_steps() {
    for (const Step& step : steps_) {
      const Node& node = *step.node;
      if (node.is("Reshape")) {
        const SymbolicShape* shape = shapes_.shape(node.output());
        if (shape == nullptr || (*shape != scores_ && *shape != joined(scores_))) return "its scores are rearranged";
      } else if (node.is("Mul") || node.is("Div")) {
        if (!masks_.empty() || !take_scale(step)) return "its scores are multiplied by more than a first number";
      } else {
        const ValueId other = node.input(node.is("Where") ? 3 - step.scores : 1 - step.scores);
        const bool replaces = node.is("Where") || node.is("Max");
        if (replaces &&
            (node.inputs.size() > (node.is("Max") ? 2 : 3) || !(shapes_.number(other).value_or(0) <= kAbsorbing)))
          return "its mask replaces scores by something other than a very low number";
        if (shapes_.rank(node.input(step.scores)) != 4 || !broadcasts_to_scores(other) ||
            (node.is("Where") && !broadcasts_to_scores(node.input(0))))
          return "its mask is not known to fit its scores";
        masks_.push_back(step);
      }
    }
    return std::isnormal(static_cast<float>(scale_)) ? "" : "its scale is out of range";
  }

  ValueId build_bias(Builder& builder) {
    ValueId bias = kAbsent;
    for (const Step& step : masks_) {
      std::vector<ValueId> inputs = step.node->inputs;
      if (bias == kAbsent && step.node->is("Add")) {
        bias = inputs[1 - step.scores];
        continue;
      }
      inputs[step.scores] = bias != kAbsent ? bias : builder.local_constant(make_scalar(0));
      bias = builder.op(step.node->op_type, std::move(inputs));
    }
    return bias;
  }

  // Some models scale the query before they split it into heads.
  void take_early_scale(Builder& builder) {
    const Node* transpose = made_by(query_, "Transpose");
    const Node* reshape = transpose != nullptr ? made_by(transpose->input(0), "Reshape") : nullptr;
    if (reshape == nullptr || reshape->inputs.size() != 2 || made_by(reshape->input(0), "Mul") == nullptr) return;
    const ValueId plain = unscaled(reshape->input(0));
    query_ = builder.op("Transpose", {builder.op("Reshape", {plain, reshape->input(1)}, reshape->attributes)},
                        transpose->attributes);
  }

  bool emit() {
    Builder builder(context_.editor, Editor::after(root_), context_.editor.model().values.name(root_.output()));
    take_early_scale(builder);
    if (key_ == kAbsent) key_ = builder.transpose(transposed_key_, {0, 1, 3, 2});
    std::vector<ValueId> inputs = {query_, key_, value_};
    if (const ValueId bias = build_bias(builder); bias != kAbsent && clears_empty_rows_ && shapes_.rank(bias) > 0) {
      const ValueId highest = builder.along("ReduceMax", bias, {shapes_.rank(bias) - 1});
      const ValueId is_live = builder.op("Greater", {highest, builder.local_constant(make_scalar(-kInfinity))});
      inputs.push_back(builder.op("Where", {is_live, bias, builder.local_constant(make_scalar(0))}));
      inputs.push_back(builder.cast(is_live, ElementType::kBool, ElementType::kFloat));
    } else if (bias != kAbsent) {
      inputs.push_back(bias);
    }
    ValueId result = builder.op(raised::kAttention, std::move(inputs),
                                {float_attribute("scale", static_cast<float>(scale_))}, raised::kDomain);
    if (shapes_.rank(root_.output()) == 3) {
      const ValueId rest = builder.slice(builder.op("Shape", {result}), 0, 2, 4);
      result =
          builder.op("Reshape", {result, builder.op("Concat", {builder.list({-1}), rest}, {int_attribute("axis", 0)})});
    }
    return context_.replace(root_, builder, result);
  }

  PassContext& context_;
  Shapes& shapes_;
  const Node& root_;
  std::vector<const Node*> nodes_ = {&root_};
  const Node* softmax_ = nullptr;
  const Node* product_ = nullptr;
  std::vector<Step> steps_;  // From the product to the softmax.
  std::vector<Step> masks_;
  bool clears_empty_rows_ = false;
  double scale_ = 1;
  ValueId query_ = kAbsent;
  ValueId key_ = kAbsent;
  ValueId transposed_key_ = kAbsent;
  ValueId value_ = kAbsent;
  SymbolicShape scores_;
};

}  // namespace

bool raise_attention(PassContext& context, const Node& node) {
  return node.is("MatMul") && node.inputs.size() == 2 && Matcher(context, node).raise();
}

}  // namespace onnxq
