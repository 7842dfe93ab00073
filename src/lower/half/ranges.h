// What can be told about each value's size and origin without running the model.
#pragma once

#include <cstdint>
#include <vector>

#include "lower/half/flow.h"
#include "quantize/context.h"

namespace onnxq::half {

enum class Kind : std::uint8_t {
  kPlain,
  kNormalised,  // The result of a norm that is spelled out in nodes, before its gain and bias.
  kStatistic,   // A sum, a power, or a value that an epsilon keeps from zero.
  kCount,       // Computed from integers alone, as positions and sizes are.
  kWidened,     // In a region that a float16 model chose to compute in float32.
};

struct Range {
  double typical = 1;              // An estimate of the root mean square.
  const Tensor* tensor = nullptr;  // The constant that this is, or the largest one that it is made of.
  Kind kind = Kind::kPlain;
  bool is_constant = false;   // Made of constants alone, though inputs may choose among them.
  bool is_measured = false;   // A constant whose values were looked at.
  bool is_quantized = false;  // A part of a quantized weight, whose size `typical` gives.
  bool is_raw = false;        // Comes from an input or a count, with no weight applied on the way.
  bool is_projected = false;  // Grows with the result of a product with a weight, and so has its outliers.
  bool is_gated = false;      // The product of two such values, with no weight applied since.
  bool out_of_range = false;  // It may be too large or too small for float16, or the user wants it left alone.
  bool is_masked = false;     // It may hold a huge constant, whether or not the calibration's inputs put one there.
  bool overflows = false;     // The calibration found it too large, or a value next to it if it is new.
  bool may_be_huge = false;   // It grows with the length of an axis, or exponentially, so `typical` bounds nothing.
  bool holds_state = false;   // Comes from the state of a loop, with no weight applied on the way.
};

// For each value.
std::vector<Range> estimate_ranges(const Flow& flow, RewriteContext& context);

// Whether the step is a product with a learned weight, rather than with a few frequencies or another activation.
bool applies_weight(const Step& step, const std::vector<Range>& ranges);

// Whether the step is an attention whose scores may be too large for float16.
bool may_overflow_inside(const Step& step, const std::vector<Range>& ranges);

// Whether the step computes on statistics, counts or widened values, or is the gain or bias of a spelled-out norm.
bool continues_float32_work(const Flow& flow, const Step& step, const std::vector<Range>& ranges);

// Passes over the steps that let facts travel round loops.
inline int analysis_rounds(const Flow& flow) { return flow.has_loops ? 3 : 1; }

}  // namespace onnxq::half
