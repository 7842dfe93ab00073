#include "lower/half/precision.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <string>
#include <utility>

#include "base/text.h"
#include "encode/stored_values.h"
#include "lower/half/purposes.h"
#include "lower/half/ranges.h"
#include "lower/half/steps.h"

namespace onnxq::half {
namespace {

// Past this size a constant is a learned table, even if something exact is computed from it.
constexpr std::int64_t kLargestExactTable = 1 << 16;

struct Readers {
  const Node* blocked = nullptr;
  bool in_half = false;
  bool in_float = false;
  bool as_setting = false;  // The reader takes no float16 here, or counts with the value.
};

std::vector<Readers> find_readers(const Flow& flow, const Precision& precision, const Settings& settings) {
  std::vector<Readers> all(flow.types.size());
  for (std::size_t i = 0; i < flow.steps.size(); ++i) {
    const Step& step = flow.steps[i];
    for (const Port& input : step.inputs) {
      if (!flow.constants[input.value] || input.need == Need::kNotFloat) continue;
      Readers& readers = all[input.value];
      const bool takes_half = precision.wants_half(i, input);
      readers.in_half |= takes_half;
      readers.in_float |= !takes_half && (input.need != Need::kEither || step.effect == Effect::kCast);
      readers.as_setting |= input.need == Need::kFloat || step.effect == Effect::kCounting;
      // The script overlooks readers in other graphs, and those of Constant nodes.
      const bool is_seen = !settings.compat || flow.initializer_of[input.value] == step.graph;
      if (is_seen && step.blocked_by != nullptr) readers.blocked = step.blocked_by;
    }
  }
  return all;
}

bool is_mask(const ValueFacts& facts, Purposes purposes) {
  return facts.has_mask_values && !facts.extremes.has_nan && suits_half(facts.largest_unmasked) &&
         (purposes & kBeyondSoftmax) == 0;
}

// Why the values must not be stored in float16; empty if they may.
std::string objection(const Tensor& tensor, const ValueFacts& facts, Purposes purposes) {
  const float largest = facts.extremes.largest_finite;
  if (facts.extremes.has_nan) return "it holds NaN";
  if (facts.extremes.has_infinity) return "it holds infinite values";
  if (!suits_half(largest)) return formatted("its largest magnitude, {:.3g}, is outside the range of float16", largest);
  if (facts.whole_numbers && largest > 2048) return "it holds whole numbers that float16 would round";
  const bool is_exact = (purposes & kExactly) != 0 || ((purposes & kAsAngle) != 0 && largest > 8);
  if (is_exact && !facts.whole_numbers && tensor.elements() <= kLargestExactTable) {
    return "sizes, angles or divisors are computed from it";
  }
  return {};
}

class Storage {
 public:
  Storage(Precision& precision, RewriteContext& context) : precision_(precision), context_(context) {}

  void choose(ValueId value, const TensorPtr& tensor, const Readers& readers, Purposes purposes) {
    if (!tensor->bytes && tensor->elements() > 0) {
      if (context_.settings.compat && readers.blocked == nullptr) replace(value, script_half_scales(*tensor));
    } else if (tensor->elements() == 0) {
      if (readers.in_half) offer(value, to_half(tensor, context_), readers);
    } else if (context_.pinned.contains(tensor->bytes.get())) {
      return;
    } else if (context_.settings.compat) {
      choose_as_script(value, tensor, readers);
    } else if (tensor->elements() >= kLargeElements) {
      choose_large(value, tensor, readers, purposes);
    } else if (readers.in_half && objection(*tensor, context_.probe.facts(*tensor), 0).empty()) {
      offer(value, to_half(tensor, context_), readers);
    }
  }

 private:
  void choose_large(ValueId value, const TensorPtr& tensor, const Readers& readers, Purposes purposes) {
    if (keep_for_blocked(*tensor, readers)) return;
    const ValueFacts facts = context_.probe.facts(*tensor);
    if (is_mask(facts, purposes)) {
      replace(value, context_.encoders.half(tensor, {.may_clamp = true}));
    } else if (std::string reason = objection(*tensor, facts, purposes); !reason.empty()) {
      context_.kept_reasons[tensor->bytes.get()] = std::move(reason);
    } else {
      replace(value, to_half(tensor, context_));
    }
  }

  void choose_as_script(ValueId value, const TensorPtr& tensor, const Readers& readers) {
    if (keep_for_blocked(*tensor, readers)) return;
    if (readers.as_setting && tensor->elements() < kLargeElements && !survives_rounding(*tensor)) return;
    replace(value, to_half(tensor, context_));
  }

  // The script would round a Resize's scales too, and so change the shape of its result.
  static bool survives_rounding(const Tensor& tensor) {
    return std::ranges::all_of(read_floats(tensor), [](float value) {
      const float magnitude = std::abs(value);
      const bool in_range = magnitude >= 0x1p-14F && magnitude <= kScriptHalf.greatest;
      return value == 0 || (in_range && (std::bit_cast<std::uint32_t>(value) & 0x1FFFU) == 0);
    });
  }

  bool keep_for_blocked(const Tensor& tensor, const Readers& readers) {
    if (readers.blocked == nullptr) return false;
    context_.kept_reasons[tensor.bytes.get()] =
        formatted("it is read by {}, which is on the block list", quote(readers.blocked->op_type));
    return true;
  }

  void replace(ValueId value, TensorPtr half) {
    precision_.replaces_constant[value] = half != nullptr;
    precision_.half_tensors[value] = std::move(half);
  }

  // Readers in float32 keep the exact values of a small constant.
  void offer(ValueId value, TensorPtr half, const Readers& readers) {
    precision_.half_tensors[value] = std::move(half);
    precision_.replaces_constant[value] = !readers.in_float;
  }

  Precision& precision_;
  RewriteContext& context_;
};

}  // namespace

Precision choose_precision(const Flow& flow, RewriteContext& context) {
  const std::vector<Range> ranges = estimate_ranges(flow, context);
  const std::vector<Purposes> purposes = find_purposes(flow, ranges);
  Precision precision;
  precision.step_is_half = choose_half_steps(flow, ranges, purposes, context.settings);
  precision.half_tensors.resize(flow.types.size());
  precision.replaces_constant.resize(flow.types.size());

  const std::vector<Readers> readers = find_readers(flow, precision, context.settings);
  Storage storage(precision, context);
  for (ValueId value = 0; value < flow.constants.size(); ++value) {
    const TensorPtr& tensor = flow.constants[value];
    if (tensor && tensor->type == ElementType::kFloat) storage.choose(value, tensor, readers[value], purposes[value]);
  }
  return precision;
}

TensorPtr to_half(const TensorPtr& tensor, RewriteContext& context) {
  if (tensor->elements() == 0) return make_tensor(ElementType::kHalf, tensor->dims, {});
  return context.encoders.half(tensor, context.settings.compat ? kScriptHalf : HalfSpec{});
}

}  // namespace onnxq::half
