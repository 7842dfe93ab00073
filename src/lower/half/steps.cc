#include "lower/half/steps.h"

#include <algorithm>
#include <numeric>

#include "lower/half/fusions.h"
#include "options/target.h"

namespace onnxq::half {
namespace {

// Disjoint sets of steps.
class Groups {
 public:
  explicit Groups(std::size_t size) : parent_(size) { std::iota(parent_.begin(), parent_.end(), 0); }

  std::size_t find(std::size_t member) {
    while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
    return member;
  }
  void join(std::size_t a, std::size_t b) { parent_[find(a)] = find(b); }

 private:
  std::vector<std::size_t> parent_;
};

constexpr double kLargestMask = 32768;

std::size_t mask_input(const Node& attention) {
  return attention.is_standard() ? 3 : (attention.op_type == "GroupQueryAttention" ? 10 : 5);
}

// Whether a WebGPU back end of the target runs the operator in float32 only. docs/webgpu.md lists what happens else.
bool lacks_half_shader(const Node& node, const TargetTraits& target) {
  const Attribute* mode = node.is("Resize") ? node.attribute("mode") : nullptr;
  const bool is_cubic = mode != nullptr && mode->strings == std::vector<std::string>{"cubic"};
  const bool in_tjs3 = node.is("Split") || node.is("Einsum") || node.is("GatherElements") || node.is("GridSample");
  return (target.has_tjs3_webgpu() && in_tjs3) ||
         (target.has_tjs4_webgpu() && (is_cubic || node.is("ThresholdedRelu")));
}

bool follows_step(const Port& port) { return port.need == Need::kOfStep; }

bool is_large_constant(const Range& range) {
  return range.is_constant && range.tensor != nullptr && is_float_or_half(range.tensor->type) &&
         range.tensor->elements() >= kLargeElements;
}

bool always_float32(Effect effect) {
  switch (effect) {
    case Effect::kPower:
    case Effect::kReciprocal:
    case Effect::kExponential:
    case Effect::kLogarithm:
    case Effect::kReduction:
    case Effect::kNorm:
    case Effect::kRounding:
    case Effect::kCounting:
    case Effect::kState:
    case Effect::kFloatOnly:
      return true;
    default:
      return false;
  }
}

class Chooser {
 public:
  Chooser(const Flow& flow, const std::vector<Range>& ranges, const std::vector<Purposes>& purposes,
          const Settings& settings)
      : flow_(flow), ranges_(ranges), purposes_(purposes), settings_(settings), is_half_(flow.steps.size()) {}

  std::vector<bool> choose() {
    for (std::size_t i = 0; i < is_half_.size(); ++i) {
      is_half_[i] = may_be_half(flow_.steps[i]) && is_safe_in_half(flow_.steps[i]);
    }
    if (!settings_.compat) {
      keep_batch_transposes();
      keep_cached_attention();
      keep_constant_arithmetic();
    }
    keep_unread_results();
    keep_containers_whole();
    if (!settings_.compat) keep_islands();
    return std::move(is_half_);
  }

 private:
  bool may_be_half(const Step& step) const {
    const bool widens_itself = step.effect == Effect::kNorm && is_norm_of_sum(*step.node) && !settings_.compat;
    if (step.must_stay || (always_float32(step.effect) && !widens_itself)) return false;
    if (step.blocked_by != nullptr && !(settings_.compat && step.effect == Effect::kCast)) return false;
    // An output that does not follow may still take its type from an input, by a rule that the schema leaves out.
    const bool has_float32_result = std::ranges::any_of(step.outputs, &Port::is_float32);
    return std::ranges::any_of(has_float32_result ? step.outputs : step.inputs, follows_step);
  }

  bool is_safe_in_half(const Step& step) const {
    const auto out_of_range = [&](const Port& port) {
      return follows_step(port) && ranges_[port.value].out_of_range && !is_fitting_mask(step, port);
    };
    if (std::ranges::any_of(step.inputs, out_of_range) || std::ranges::any_of(step.outputs, out_of_range)) return false;
    if (continues_float32_work(flow_, step, ranges_)) return false;
    if (!settings_.compat && step.node != nullptr && lacks_half_shader(*step.node, traits(settings_.target)))
      return false;
    if (!step.outputs.empty() && flow_.is_long_sum[step.outputs[0].value]) return false;
    if (step.effect == Effect::kAttention && !settings_.compat && may_overflow_inside(step, ranges_)) return false;
    if (applies_weight(step, ranges_)) return !(step.effect == Effect::kAttention && takes_raw_mask(step));

    const auto is_delicate = [&](const Port& port) {
      if (!follows_step(port)) return false;
      const Range& range = ranges_[port.value];
      // Rows are better picked from a table before it is widened than after.
      if (step.effect == Effect::kMove && is_large_constant(range)) return false;
      if (range.kind == Kind::kCount || range.kind == Kind::kStatistic) return true;
      const Purposes purposes = purposes_[port.value];
      if (range.holds_state && (purposes & kAsState) != 0) return true;
      const Purposes needing_digits = is_product(step.effect) ? kAsAngle : kAsAngle | kAsScore;
      return (purposes & kExactly) != 0 || (range.is_raw && (purposes & needing_digits) != 0) ||
             (range.is_constant && (purposes & kAsAngle) != 0);
    };
    const bool uses_input =
        step.effect == Effect::kSoftmax || step.effect == Effect::kPeriodic || step.effect == Effect::kDivide;
    return std::ranges::none_of(step.outputs, is_delicate) &&
           !(uses_input && std::ranges::any_of(step.inputs, is_delicate));
  }

  // A choice between constants that float16 holds with room for a score. Other values that large are not trusted.
  bool is_fitting_mask(const Step& step, const Port& port) const {
    const Range& range = ranges_[port.value];
    return step.effect == Effect::kAttention && !settings_.compat &&
           port.value == step.node->input(mask_input(*step.node)) && step.node->is_microsoft("GroupQueryAttention") &&
           range.is_measured && range.typical <= kLargestMask;
  }

  // A mask that the caller supplies may hold the lowest float32.
  bool takes_raw_mask(const Step& step) const {
    const std::size_t mask = mask_input(*step.node);
    return mask < step.inputs.size() && follows_step(step.inputs[mask]) && ranges_[step.inputs[mask].value].is_raw;
  }

  void keep_batch_transposes() {
    const std::vector<bool> found = find_batch_transposes(flow_);
    for (std::size_t i = 0; i < is_half_.size(); ++i) is_half_[i] = is_half_[i] && !found[i];
  }

  // A cache that the caller holds in float32 would be cast both ways for each token. So its attention stays, and with
  // it the steps that serve only that, back to products whose weights take the same memory in either type.
  void keep_cached_attention() {
    std::vector<bool> serves_cache(flow_.types.size());
    std::vector<bool> read_in_half(flow_.types.size());
    const auto is_cache = [&](const Port& input) { return follows_step(input) && flow_.is_model_input[input.value]; };
    const auto only_serves_cache = [&](const Port& output) {
      return serves_cache[output.value] && !read_in_half[output.value];
    };
    for (std::size_t i = flow_.steps.size(); i-- > 0;) {
      const Step& step = flow_.steps[i];
      if (step.node == nullptr || step.outputs.empty()) continue;
      const bool holds_cache =
          step.node->is_microsoft("MultiHeadAttention") && std::ranges::any_of(step.inputs, is_cache);
      const bool is_block_product = step.node->is_microsoft("MatMulNBits");
      const bool may_follow = is_block_product || step.effect == Effect::kMove || step.node->is("Add") ||
                              step.node->is_microsoft("RotaryEmbedding");
      const bool stays = holds_cache || (may_follow && std::ranges::all_of(step.outputs, only_serves_cache));
      if (stays) is_half_[i] = false;
      for (const Port& input : step.inputs) {
        if (!follows_step(input)) continue;
        if (is_half_[i]) read_in_half[input.value] = true;
        // Behind a Split there is one value to cast either way.
        if (stays && !is_block_product && !step.node->is("Split")) serves_cache[input.value] = true;
      }
    }
  }

  // ONNX Runtime folds constants with its CPU kernels, and has none for arithmetic in float16. So a weight that is
  // unpacked in float16 would be unpacked again on each run.
  void keep_constant_arithmetic() {
    std::vector<bool> folds(flow_.types.size());
    const auto is_known = [&](const Port& input) {
      return input.value == kAbsent || folds[input.value] || flow_.constants[input.value] != nullptr;
    };
    for (std::size_t i = 0; i < is_half_.size(); ++i) {
      const Step& step = flow_.steps[i];
      if (step.node == nullptr || !std::ranges::all_of(step.inputs, is_known)) continue;
      const Node& node = *step.node;
      const bool is_arithmetic = node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Div");
      const bool moves =
          node.is("Cast") || node.is("Gather") || node.is("Reshape") || node.is("Slice") || node.is("Transpose");
      if (is_arithmetic) is_half_[i] = false;
      if (is_arithmetic || moves) {
        for (const Port& output : step.outputs) folds[output.value] = true;
      }
    }
  }

  // A result of an If that is only read in float32 leaves its branch in float32, which spares those that never were
  // float16 the trip.
  void keep_unread_results() {
    std::vector<bool> read_in_half(flow_.types.size());
    for (std::size_t i = flow_.steps.size(); i-- > 0;) {
      const Step& step = flow_.steps[i];
      if (is_half_[i] && step.node->is("If") && !read_in_half[step.outputs[0].value]) is_half_[i] = false;
      for (const Port& input : step.inputs) {
        if (input.need == Need::kHalf || (follows_step(input) && is_half_[i])) read_in_half[input.value] = true;
      }
    }
  }

  // No operator casts a sequence or an optional, so all the steps that touch one must agree.
  void keep_containers_whole() {
    const auto is_container = [&](const Port& port) {
      return port.is_float32() && flow_.types[port.value].nesting > 0;
    };
    Groups groups(is_half_.size());
    std::vector<bool> stays(is_half_.size());
    for (std::size_t i = 0; i < is_half_.size(); ++i) {
      for (const auto ports : {flow_.steps[i].inputs, flow_.steps[i].outputs}) {
        for (const Port& port : ports) {
          if (!is_container(port)) continue;
          const std::uint32_t producer = flow_.producer[port.value];
          if (producer != kNoStep) groups.join(i, producer);
          if (producer == kNoStep || !follows_step(port) || !is_half_[i]) stays[i] = true;
        }
      }
    }
    const std::vector<bool> group_stays = any_in_group(groups, stays);
    for (std::size_t i = 0; i < is_half_.size(); ++i) is_half_[i] = is_half_[i] && !group_stays[i];
  }

  // A region of float16 steps that holds no product and no weight would cost Casts and save nothing.
  void keep_islands() {
    Groups groups(is_half_.size());
    std::vector<bool> pays(is_half_.size());
    for (std::size_t i = 0; i < is_half_.size(); ++i) {
      if (!is_half_[i]) continue;
      pays[i] = is_product(flow_.steps[i].effect);
      for (const Port& input : flow_.steps[i].inputs) {
        if (!follows_step(input)) continue;
        const std::uint32_t producer = flow_.producer[input.value];
        if (producer != kNoStep && is_half_[producer]) groups.join(i, producer);
        if (is_large_constant(ranges_[input.value])) pays[i] = true;
      }
    }
    const std::vector<bool> group_pays = any_in_group(groups, pays);
    for (std::size_t i = 0; i < is_half_.size(); ++i) is_half_[i] = is_half_[i] && group_pays[i];
  }

  static std::vector<bool> any_in_group(Groups& groups, std::vector<bool> flags) {
    for (std::size_t i = 0; i < flags.size(); ++i) {
      if (flags[i]) flags[groups.find(i)] = true;
    }
    for (std::size_t i = 0; i < flags.size(); ++i) flags[i] = flags[groups.find(i)];
    return flags;
  }

  const Flow& flow_;
  const std::vector<Range>& ranges_;
  const std::vector<Purposes>& purposes_;
  const Settings& settings_;
  std::vector<bool> is_half_;
};

}  // namespace

std::vector<bool> choose_half_steps(const Flow& flow, const std::vector<Range>& ranges,
                                    const std::vector<Purposes>& purposes, const Settings& settings) {
  return Chooser(flow, ranges, purposes, settings).choose();
}

}  // namespace onnxq::half
