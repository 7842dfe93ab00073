// Writes the edited models that a host runs to measure the original. Their weights go to one data file beside them,
// which a runtime maps where it would copy those in the model's own.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/workers.h"
#include "measure/instrument.h"
#include "measure/taps.h"

namespace onnxq {

struct InstrumentedFile {
  std::string fingerprint;  // Of the input.
  InstrumentedModel instrumented;
};

// The graph is not optimised, so that a calibration names the values of the model as it was given.
InstrumentedFile write_instrumented(const std::filesystem::path& input, const std::filesystem::path& output,
                                    bool only_static, Workers& workers);

std::vector<std::optional<Tap>> write_tapped(const std::filesystem::path& input, const std::filesystem::path& output,
                                             std::span<const ValuePath> values, TapKind kind, Workers& workers);

}  // namespace onnxq
