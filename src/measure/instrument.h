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
  // The least and the greatest of each value's elements and zero, in turn.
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
};

// With `only_static`, it shows what quantize_static() needs and no more.
InstrumentedModel instrument(const AnalysedModel& analysed, bool only_static);

}  // namespace onnxq
