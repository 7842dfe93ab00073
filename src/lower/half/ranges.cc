#include "lower/half/ranges.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analyse/statistics.h"
#include "base/elementary.h"
#include "encode/encoder.h"
#include "encode/stored_values.h"
#include "graph/shapes.h"

namespace onnxq::half {
namespace {

// The largest activations of a transformer are up to a thousand times the estimate of a typical one.
constexpr double kLargestTypical = 64;
// A gate multiplies outliers by outliers.
constexpr double kGateMargin = 3;
constexpr double kSmallestTypical = 0x1p-12;
// Leaves room to add a few constants together.
constexpr float kLargestConstant = 16384;
// Half of the largest float16, since other inputs will go somewhat further than the calibration's.
constexpr float kLargestObserved = 32752;
constexpr double kUnbounded = 1e60;
constexpr std::int64_t kWeightElements = 256;
// The exponential of 11.1 overflows, which is under six times this typical value.
constexpr double kLargestExponent = 2;
// A constant factor below this is there to undo a sum, as a mean's is.
constexpr double kShrinkingFactor = 1.0 / 256;

bool is_float(const Port& port) { return port.need != Need::kNotFloat; }

// A few values that are far too large decide where the tensor's readers can compute.
double typical_value(const ValueFacts& facts) {
  if (facts.extremes.has_infinity) return kUnbounded;
  const float largest = facts.extremes.largest_finite;
  return facts.has_mask_values || largest > kLargestConstant ? largest : facts.root_mean_square;
}

bool is_epsilon(const Range& range) {
  return range.is_measured && range.tensor->elements() == 1 && range.typical > 0 && range.typical < kSmallestTypical;
}

bool is_widened(const Flow& flow, const Port& port, const Range& range) {
  if (!port.is_float32()) return false;
  if (flow.types[port.value].element != ElementType::kHalf) return range.kind == Kind::kWidened;
  return !range.is_constant && !flow.is_model_input[port.value];
}

bool keeps_outliers(Effect effect) {
  return effect == Effect::kOther || effect == Effect::kMove || effect == Effect::kSum || effect == Effect::kMultiply;
}

// How a product's second input relates to the weight that it is made of.
enum class Layout : std::uint8_t { kStored, kTurned, kUnknown };
constexpr int kMostStepsToWeight = 4;

// The number of products that each element of the result sums, where the second input is made of `weight`.
double summed_depth(const Node& node, const Tensor& weight, Layout layout) {
  if (!node.is_standard() && node.int_or("K", 0) > 0) return static_cast<double>(node.int_or("K", 0));
  if (weight.rank() < 2 || weight.elements() == 0) return static_cast<double>(weight.elements());
  const auto dim = [&](std::size_t axis) { return static_cast<double>(weight.dims[axis]); };
  const double per_row = static_cast<double>(weight.elements()) / dim(0);
  if (layout != Layout::kUnknown && (node.is("MatMul") || node.is("Gemm"))) {
    const bool sums_last_axis = (layout == Layout::kTurned) != (node.int_or("transB", 0) != 0);
    return dim(weight.dims.size() - (sums_last_axis ? 1 : 2));
  }
  return node.is("Conv") ? per_row : std::min(dim(0), per_row);
}

// The float inputs of one step.
struct Operands {
  double largest = 0;
  double largest_varying = 0;
  double product = 1;
  const Tensor* tensor = nullptr;
  const Range* quantized = nullptr;
  int count = 0;
  int varying = 0;
  int counts = 0;
  bool all_measured = true;
  bool any_statistic = false;
  bool any_normalised = false;
  bool any_epsilon = false;
  bool any_widened = false;
  bool any_raw = false;
  bool any_projected = false;
  bool any_huge = false;
  bool any_state = false;
  bool any_out_of_range = false;
};

class Estimator {
 public:
  Estimator(const Flow& flow, RewriteContext& context) : flow_(flow), context_(context), ranges_(flow.types.size()) {}

  std::vector<Range> estimate() {
    for (std::size_t value = 0; value < ranges_.size(); ++value) {
      if (flow_.constants[value]) ranges_[value] = of_constant(*flow_.constants[value]);
      ranges_[value].is_raw = flow_.is_model_input[value];
    }
    follow_steps();
    // Which layer makes the massive activations cannot be told: in flan-t5-base it is one with a small estimate.
    distrusts_gates_ = std::ranges::any_of(flow_.steps, [&](const Step& step) {
      return projects_gate(step) && ranges_[step.outputs[0].value].typical > kLargestTypical;
    });
    if (distrusts_gates_) follow_steps();
    if (!context_.observed.empty()) spread_overflow_back();
    for (std::size_t value = 0; value < ranges_.size(); ++value) {
      ranges_[value].out_of_range |= ranges_[value].may_be_huge || needs_float32(value);
    }
    return std::move(ranges_);
  }

 private:
  void follow_steps() {
    for (int round = 0; round < analysis_rounds(flow_); ++round) {
      for (const Step& step : flow_.steps) {
        const Range result = of_result(step);
        for (const Port& output : step.outputs) {
          if (output.value != kAbsent) ranges_[output.value] = corrected(step, output.value, result);
        }
        if (step.effect == Effect::kNorm && has_own_sum(step)) estimate_sum(step);
        // Its fourth output holds the scores, with the lowest number of their type where they are masked.
        if (step.effect == Effect::kAttention && step.node->is("Attention") && step.node->output(3) != kAbsent)
          ranges_[step.node->output(3)] = {.typical = kUnbounded, .out_of_range = true};
      }
    }
  }

  bool projects_gate(const Step& step) const {
    return !step.outputs.empty() && input(step, 0).is_gated && applies_weight(step, ranges_);
  }

  bool is_gate(const Step& step) const {
    return step.effect == Effect::kMultiply && input(step, 0).is_projected && input(step, 1).is_projected;
  }

  // Under --compat, both results of such a norm count as the sum.
  bool has_own_sum(const Step& step) const { return !context_.settings.compat && is_norm_of_sum(*step.node); }

  void estimate_sum(Step norm) {
    const ValueId sum = norm.node->output(kSumOutput);
    if (sum == kAbsent || norm.inputs.size() < 2) return;
    norm.effect = Effect::kSum;
    norm.inputs = norm.inputs.first(2);
    ranges_[sum] = corrected(norm, sum, of_result(norm));
  }

  float observed(ValueId value) const {
    return value < context_.observed.size() ? context_.observed[value] : kUnobserved;
  }

  bool needs_float32(std::size_t value) const {
    return context_.needs_float32 != nullptr && value < context_.needs_float32->size() &&
           (*context_.needs_float32)[value];
  }

  // What was observed replaces the guess at whether a value is too large.
  Range corrected(const Step& step, ValueId value, Range range) const {
    if (context_.observed.empty() || range.is_constant) return range;
    const auto any_input = [&](const auto& holds) {
      return std::ranges::any_of(step.inputs,
                                 [&](const Port& port) { return is_float(port) && holds(ranges_[port.value]); });
    };
    range.is_masked = range.typical > kLargestTypical && any_input([](const Range& input) {
                        return input.is_masked || (input.is_constant && input.typical >= -kMaskLevel);
                      });
    if (observed(value) == kUnobserved) {
      range.overflows = any_input([](const Range& input) { return input.overflows; }) && !applies_weight(step, ranges_);
    } else {
      range.overflows = observed(value) > kLargestObserved;
      range.may_be_huge = false;
      if (!range.is_masked && range.typical > kLargestTypical) {
        range.typical = kLargestTypical;
        range.out_of_range = false;
      }
    }
    range.out_of_range |= range.overflows;
    return range;
  }

  // To a quantized product, say, whose result had no name of its own before its bias was added.
  void spread_overflow_back() {
    for (const Step& step : std::views::reverse(flow_.steps)) {
      const auto overflows = [&](const Port& port) { return ranges_[port.value].overflows; };
      if (std::ranges::none_of(step.outputs, overflows) || applies_weight(step, ranges_)) continue;
      for (const Port& input : step.inputs) {
        Range& range = ranges_[input.value];
        if (is_float(input) && !range.is_constant && observed(input.value) == kUnobserved)
          range.overflows = range.out_of_range = true;
      }
    }
  }

  Range of_constant(const Tensor& tensor) const {
    Range range{.tensor = &tensor, .is_constant = true};
    const bool is_float32 = tensor.type == ElementType::kFloat;
    if (tensor.encoder) {
      range.typical = typical_value(context_.probe.facts(*tensor.encoder->source()));
      range.is_quantized = true;
      range.out_of_range = is_float32 && !(context_.settings.compat && script_half_scales(tensor));
      return range;
    }
    if (!is_float_or_half(tensor.type) || !tensor.bytes || tensor.elements() == 0) return range;
    const ValueFacts facts = context_.probe.facts(tensor);
    const float largest = facts.extremes.largest_finite;
    const bool loses_integers = facts.whole_numbers && largest > 2048;
    range.is_measured = true;
    range.typical = typical_value(facts);
    range.out_of_range = is_float32 && (!suits_half(largest) || largest > kLargestConstant || loses_integers ||
                                        facts.extremes.has_infinity || facts.extremes.has_nan ||
                                        context_.pinned.contains(tensor.bytes.get()));
    return range;
  }

  Operands gather(const Step& step) const {
    // Integers are followed too as far as they are only moved, to tell a weight's codes from positions.
    const bool moves = step.effect == Effect::kMove && !step.outputs.empty();
    const ElementType moved = moves ? flow_.types[step.outputs[0].value].element : ElementType::kUndefined;
    Operands operands;
    for (const Port& input : step.inputs) {
      if (input.value == kAbsent || !(is_float(input) || (moves && flow_.types[input.value].element == moved)))
        continue;
      const Range& range = ranges_[input.value];
      ++operands.count;
      operands.largest = std::max(operands.largest, range.typical);
      operands.product = std::min(operands.product * range.typical, kUnbounded);
      operands.all_measured &= range.is_measured;
      if (range.is_quantized) operands.quantized = &range;
      if (range.is_constant) {
        if (operands.tensor == nullptr || (range.tensor && range.tensor->elements() > operands.tensor->elements())) {
          operands.tensor = range.tensor;
        }
      } else {
        ++operands.varying;
        operands.largest_varying = std::max(operands.largest_varying, range.typical);
      }
      if (!input.is_float32()) continue;
      operands.counts += range.kind == Kind::kCount ? 1 : 0;
      operands.any_statistic |= range.kind == Kind::kStatistic;
      operands.any_normalised |= range.kind == Kind::kNormalised;
      operands.any_epsilon |= is_epsilon(range);
      operands.any_widened |= is_widened(flow_, input, range);
      operands.any_raw |= range.is_raw;
      operands.any_projected |= range.is_projected;
      operands.any_huge |= range.may_be_huge;
      operands.any_state |= range.holds_state;
      operands.any_out_of_range |= range.out_of_range;
    }
    return operands;
  }

  const Range& input(const Step& step, std::size_t index) const {
    return ranges_[index < step.inputs.size() ? step.inputs[index].value : kAbsent];
  }

  Range of_result(const Step& step) const {
    if (step.outputs.empty()) return {};
    if (step.effect == Effect::kFill) return of_fill(*step.node);
    if (step.effect == Effect::kCast) return of_cast(step);
    const Operands operands = gather(step);
    const bool is_weighted = applies_weight(step, ranges_);
    Range range;
    range.is_constant = operands.count > 0 && operands.varying == 0 && !is_weighted && step.effect != Effect::kState &&
                        step.effect != Effect::kCounting && step.effect != Effect::kFloatOnly;
    range.kind = kind_of(step, operands, is_weighted);
    range.typical = std::min(typical_of(step, operands), kUnbounded);
    if (distrusts_gates_ && projects_gate(step)) range.typical = std::max(range.typical, 2 * kLargestTypical);
    range.is_raw = !is_weighted && step.effect != Effect::kNorm && (operands.any_raw || range.kind == Kind::kCount);
    if (!context_.settings.compat && !range.is_constant) {
      range.may_be_huge = may_be_huge(step, operands);
      range.is_projected = is_weighted || (operands.any_projected && keeps_outliers(step.effect));
      range.is_gated = is_gate(step) || (input(step, 0).is_gated && keeps_outliers(step.effect));
      range.holds_state = step.effect == Effect::kState || (operands.any_state && !is_weighted);
    }
    if (range.is_constant) {
      range.tensor = operands.tensor;
      range.is_measured = operands.all_measured && range.tensor != nullptr;
      range.is_quantized = operands.quantized != nullptr;
      if (range.is_quantized) range.typical = operands.quantized->typical;
    }
    const bool is_large = range.typical > kLargestTypical;
    if (step.effect == Effect::kMove && !step.node->attribute("value")) {
      range.out_of_range =
          range.is_constant ? operands.any_out_of_range : is_large || (operands.any_out_of_range && is_tiny(range));
    } else {
      range.out_of_range = is_large || is_tiny(range);
    }
    return range;
  }

  bool may_be_huge(const Step& step, const Operands& operands) const {
    const Node& node = *step.node;
    const Range& first = input(step, 0);
    const auto shrinks = [](const Range& factor) { return factor.is_constant && factor.typical < kShrinkingFactor; };
    switch (step.effect) {
      case Effect::kReduction:
        if (first.kind == Kind::kCount || node.is("ReduceLogSum") || node.is("ReduceLogSumExp")) return false;
        return operands.any_huge || node.is("Det") || node.is("ReduceProd") || node.is("ReduceSum") ||
               node.is("ReduceL1") || node.is("ReduceSumSquare");
      case Effect::kCounting:
        return first.kind != Kind::kCount && (node.is("CumProd") || node.is("CumSum"));
      case Effect::kExponential:
        return first.is_raw || first.typical > kLargestExponent;
      case Effect::kDivide:
        return first.may_be_huge && input(step, 1).is_constant && input(step, 1).typical * kShrinkingFactor < 1;
      case Effect::kMultiply:
        return operands.any_huge && !shrinks(first) && !shrinks(input(step, 1));
      case Effect::kClip:
        return first.may_be_huge && node.input(2) == kAbsent && node.attribute("max") == nullptr;
      case Effect::kPower:
        return first.may_be_huge && exponent(input(step, 1)) >= 1;
      case Effect::kOther:
      case Effect::kMove:
      case Effect::kSum:
      case Effect::kProduct:
      case Effect::kRounding:
      case Effect::kState:
        return operands.any_huge;
      default:
        return false;
    }
  }

  static bool is_tiny(const Range& range) { return range.typical > 0 && range.typical < kSmallestTypical; }

  Range of_fill(const Node& node) const {
    const Attribute* value = node.attribute("value");
    if (value != nullptr && !value->tensors.empty()) return of_constant(*value->tensors.front());
    return {.typical = 0, .is_constant = true};
  }

  Range of_cast(const Step& step) const {
    const Range& source = input(step, 0);
    const ElementType from = flow_.types[step.inputs.empty() ? kAbsent : step.inputs[0].value].element;
    if (from == ElementType::kBool) return {.is_raw = true};
    if (source.is_constant && (bit_width(from) <= 8 || from == ElementType::kBfloat16)) {
      return {
          .typical = source.typical, .tensor = source.tensor, .is_constant = true, .is_quantized = source.is_quantized};
    }
    return {.kind = Kind::kCount, .is_raw = true};
  }

  Kind kind_of(const Step& step, const Operands& operands, bool is_weighted) const {
    if (operands.any_widened) return Kind::kWidened;
    const bool only_counts = operands.counts > 0 && operands.counts >= operands.varying;
    const Kind counted = only_counts ? Kind::kCount : Kind::kPlain;
    const Kind inherited = operands.any_statistic ? Kind::kStatistic : counted;
    switch (step.effect) {
      case Effect::kCounting:
        return Kind::kCount;
      case Effect::kState:
        return input(step, 0).is_constant || input(step, 0).kind == Kind::kCount ? Kind::kCount : inherited;
      case Effect::kReduction:
      case Effect::kPower:
      case Effect::kExponential:
      case Effect::kReciprocal:
        return only_counts ? Kind::kCount : Kind::kStatistic;
      case Effect::kSum:
      case Effect::kClip:
        return operands.any_epsilon && !only_counts ? Kind::kStatistic : inherited;
      case Effect::kMultiply:
        if (only_counts) return Kind::kCount;
        if (step.inputs.size() == 2 && step.inputs[0].value == step.inputs[1].value) return Kind::kStatistic;
        if (operands.any_normalised && operands.varying == 1) return Kind::kNormalised;
        return operands.any_statistic && operands.varying == 2 ? Kind::kNormalised : inherited;
      case Effect::kDivide:
        return operands.any_statistic && operands.varying == 2 ? Kind::kNormalised : inherited;
      case Effect::kSquareRoot:
        return operands.any_statistic ? Kind::kStatistic : Kind::kPlain;
      case Effect::kProduct:
        return is_weighted ? Kind::kPlain : counted;
      case Effect::kMove:
      case Effect::kOther:
      case Effect::kRounding:
      case Effect::kLogarithm:
        return inherited;
      default:
        return Kind::kPlain;
    }
  }

  double typical_of(const Step& step, const Operands& operands) const {
    if (operands.count == 0) return 1;
    const double first = input(step, 0).typical;
    const Range& second = input(step, 1);
    switch (step.effect) {
      case Effect::kProduct:
        return typical_product(step, operands);
      case Effect::kAttention:
        if (takes_projections(*step.node) && !context_.settings.compat && step.node->input(2) != kAbsent)
          return input(step, 2).typical;
        return std::min(first, kLargestTypical);
      case Effect::kClip:
        return first;
      case Effect::kMultiply:
        return operands.product * (is_gate(step) ? kGateMargin : 1);
      case Effect::kDivide:
        return second.typical > 0 ? first / second.typical : first;
      case Effect::kPower:
        return elementary::pow(first, exponent(second));
      case Effect::kSquareRoot:
        return std::sqrt(first);
      case Effect::kReciprocal:
        return first > 0 ? 1 / first : 1;
      case Effect::kReduction:
        return step.node->is("ReduceSumSquare") ? first * first : first;
      case Effect::kNorm:
        if (has_own_sum(step)) return input(step, 2).is_measured ? input(step, 2).typical : 1;
        return step.outputs.size() > 3 ? operands.largest_varying : (second.is_measured ? second.typical : 1);
      case Effect::kRescale:
      case Effect::kRecurrent:
      case Effect::kExponential:
      case Effect::kLogarithm:
      case Effect::kSoftmax:
      case Effect::kBounded:
      case Effect::kPeriodic:
      case Effect::kCounting:
        return 1;
      case Effect::kMove:
        return std::max<double>(operands.largest, std::abs(step.node->float_or("value", 0)));
      default:
        return operands.largest;
    }
  }

  static double exponent(const Range& range) {
    if (!range.is_measured || range.tensor->elements() != 1 || !range.tensor->bytes) return 2;
    const float value = read_floats(*range.tensor).front();
    return std::isfinite(value) ? value : 2;
  }

  Layout layout_of(ValueId weight) const {
    bool is_turned = false;
    for (int steps = 0; steps < kMostStepsToWeight; ++steps) {
      if (const auto& stored = flow_.constants[weight])
        return !is_turned ? Layout::kStored : (stored->rank() == 2 ? Layout::kTurned : Layout::kUnknown);
      if (context_.settings.compat || flow_.producer[weight] == kNoStep) break;
      const Node* node = flow_.steps[flow_.producer[weight]].node;
      if (node == nullptr || !(node->is("Cast") || (node->is("Transpose") && permutation(*node, 2) == Dims{1, 0})))
        break;
      is_turned ^= node->is("Transpose");
      weight = node->input(0);
    }
    return Layout::kUnknown;
  }

  double typical_product(const Step& step, const Operands& operands) const {
    const Range& weight = input(step, 1);
    double typical = operands.varying > 1 ? input(step, 0).typical * weight.typical : operands.largest_varying;
    if (weight.is_constant && weight.tensor != nullptr && (weight.is_measured || weight.is_quantized)) {
      const double depth = summed_depth(*step.node, *weight.tensor, layout_of(step.inputs[1].value));
      typical = input(step, 0).typical * weight.typical * std::sqrt(depth);
    }
    typical *= std::abs(step.node->float_or("alpha", 1));
    // Estimates drift over many layers, so only operands that are out of range themselves make a product tiny.
    if (!operands.any_out_of_range) return std::max(typical, 1.0 / 16);
    return operands.largest > kLargestConstant ? std::max(typical, operands.largest) : typical;
  }

  const Flow& flow_;
  RewriteContext& context_;
  std::vector<Range> ranges_;
  bool distrusts_gates_ = false;
};

}  // namespace

std::vector<Range> estimate_ranges(const Flow& flow, RewriteContext& context) {
  return Estimator(flow, context).estimate();
}

bool applies_weight(const Step& step, const std::vector<Range>& ranges) {
  if (!is_product(step.effect)) return false;
  if (!step.node->is("MatMul") && !step.node->is("Einsum")) return true;
  return std::ranges::any_of(step.inputs, [&](const Port& input) {
    const Range& range = ranges[input.value];
    return range.is_constant && range.tensor != nullptr && range.tensor->elements() >= kWeightElements;
  });
}

bool may_overflow_inside(const Step& step, const std::vector<Range>& ranges) {
  if (!takes_projections(*step.node) || step.inputs.size() < 3) return false;
  const bool has_bias = step.node->is_microsoft("MultiHeadAttention") && step.node->input(3) != kAbsent;
  const double bias = has_bias ? ranges[step.inputs[3].value].typical : 0;
  const auto typical = [&](std::size_t input) { return std::max(ranges[step.inputs[input].value].typical, bias); };
  return typical(0) * typical(1) > kLargestTypical;
}

bool continues_float32_work(const Flow& flow, const Step& step, const std::vector<Range>& ranges) {
  const bool is_weighted = applies_weight(step, ranges);
  const auto is_constant = [&](const Port& input) { return ranges[input.value].is_constant; };
  const bool is_affine = (step.effect == Effect::kMultiply || step.effect == Effect::kSum) &&
                         std::ranges::any_of(step.inputs, is_constant);
  return std::ranges::any_of(step.inputs, [&](const Port& input) {
    if (input.need != Need::kOfStep) return false;
    const Range& range = ranges[input.value];
    if (is_widened(flow, input, range)) return true;
    if (range.kind == Kind::kNormalised) return is_affine;
    return range.kind != Kind::kPlain && !is_weighted;
  });
}

}  // namespace onnxq::half
