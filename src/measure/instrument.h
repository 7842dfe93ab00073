// The model that `onnxq calibrate` runs: the float one, with more outputs.
#pragma once

#include <cstdint>
#include <vector>

#include "quantize/plan.h"

namespace onnxq {

// Each output is float32, and empty after a run that did not take its branch. The bodies of loops are not observed.
struct InstrumentedModel {
  // Weights whose products all read the same values.
  struct Inputs {
    std::vector<ValueId> weights;
    std::int64_t depth = 0;
    std::vector<ValueId> outputs;  // Each [..., depth].
  };
  // The least and the greatest of each value's elements, in turn. Without elements, they are infinite and reversed.
  struct Extremes {
    ValueId output = kAbsent;
    std::vector<ValueId> values;
  };
  // A value of which static quantization wants a histogram.
  struct Copy {
    ValueId output = kAbsent;
    ValueId value = kAbsent;
  };

  ModelGraph model;
  std::vector<Inputs> inputs;
  std::vector<Extremes> extremes;
  std::vector<Copy> copies;
  std::vector<ValueId> starts;  // For slice_model(). No list of extremes reaches across one.
};

struct Observing {
  bool only_static = false;  // Show what quantize_static() needs and no more.
  bool extremes = true;
  // Between two starts, the weights and Hessians of the main graph's products take about this much at most, or are
  // those of one product. With 0 there is no start.
  std::uint64_t slice_bytes = 0;
};

InstrumentedModel instrument(const AnalysedModel& analysed, const Observing& observing);

}  // namespace onnxq
