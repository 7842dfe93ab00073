#include "lower/half/purposes.h"

#include <algorithm>

namespace onnxq::half {
namespace {

bool casts_to_integer(const Flow& flow, const Step& step) {
  using enum ElementType;
  if (step.effect != Effect::kCast || step.outputs.empty()) return false;
  const ElementType to = flow.types[step.outputs[0].value].element;
  return to != kBool && to != kDouble && to != kBfloat16 && !is_float_or_half(to);
}

// What the step itself uses an input for.
Purposes own_purposes(const Flow& flow, const Step& step, std::size_t index, const Range& input) {
  // A statistic is in float32 already, and needs nothing of the activations that it sums.
  const Purposes exactly = input.kind == Kind::kStatistic ? 0 : kExactly;
  switch (step.effect) {
    case Effect::kSoftmax:
      return kAsScore;
    case Effect::kAttention:
      return takes_projections(*step.node) && index < 3 ? 0 : kAsScore;
    case Effect::kState:
      return kAsState;
    case Effect::kPeriodic:
      return kAsAngle;
    case Effect::kRounding:
      return kExactly;
    case Effect::kCounting:
      return step.node->is("DynamicQuantizeLinear") ? 0 : kExactly;
    case Effect::kLogarithm:
    case Effect::kReciprocal:
      return exactly;
    case Effect::kDivide:
      return index == 1 && !(input.is_measured && input.tensor->elements() == 1) ? exactly : 0;
    case Effect::kCast:
      return casts_to_integer(flow, step) ? kExactly : 0;
    case Effect::kFloatOnly:
      return step.node != nullptr && step.node->is("OneHot") && index < 2 ? kExactly : 0;
    default:
      // A float32 input of an operator that otherwise takes float16 is a setting, as Resize's scales are.
      return step.inputs[index].need == Need::kFloat && step.inputs[0].need == Need::kOfStep ? kExactly : 0;
  }
}

// What the step's inputs inherit from its outputs.
Purposes passed_purposes(const Step& step, const std::vector<Range>& ranges, const std::vector<Purposes>& purposes) {
  if (step.effect == Effect::kSoftmax) return step.outputs.empty() ? 0 : purposes[step.outputs[0].value] & kExactly;
  if (step.effect == Effect::kAttention) return 0;
  Purposes passed = 0;
  for (const Port& output : step.outputs) {
    if (output.is_float32()) passed |= purposes[output.value];
  }
  if (std::ranges::none_of(step.outputs, &Port::is_float32)) passed |= kBeyondSoftmax;
  if (step.effect == Effect::kNorm && is_norm_of_sum(*step.node))
    return (passed & kBeyondSoftmax) | purposes[step.node->output(kSumOutput)];
  if (step.effect == Effect::kNorm || applies_weight(step, ranges)) return passed & kBeyondSoftmax;
  // Masks are added to scores, never multiplied into them.
  return is_product(step.effect) ? passed & ~kAsScore : passed;
}

}  // namespace

std::vector<Purposes> find_purposes(const Flow& flow, const std::vector<Range>& ranges) {
  std::vector<Purposes> purposes(flow.types.size());
  for (int round = 0; round < analysis_rounds(flow); ++round) {
    for (std::size_t index = flow.steps.size(); index-- > 0;) {
      const Step& step = flow.steps[index];
      const Purposes passed = passed_purposes(step, ranges, purposes);
      for (std::size_t i = 0; i < step.inputs.size(); ++i) {
        const Port& input = step.inputs[i];
        if (!input.is_float32() || (input.need == Need::kEither && step.effect != Effect::kCast)) continue;
        purposes[input.value] |= passed | own_purposes(flow, step, i, ranges[input.value]);
      }
    }
  }
  return purposes;
}

}  // namespace onnxq::half
