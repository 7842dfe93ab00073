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

struct SliceFile {
  std::filesystem::path path;
  std::vector<std::string> taken;  // The names of the values that Slice has there.
  std::vector<std::string> given;
};

struct InstrumentedFile {
  std::string fingerprint;  // Of the input.
  InstrumentedModel instrumented;
  std::vector<SliceFile> slices;  // If there is one, it is the whole model, with its own outputs too.
};

// The graph is not optimised, so that a calibration names the values of the model as it was given. A model
// that instrument() divides goes to several files beside `output`.
InstrumentedFile write_instrumented(const std::filesystem::path& input, const std::filesystem::path& output,
                                    const Observing& observing, Workers& workers);

std::vector<std::optional<Tap>> write_tapped(const std::filesystem::path& input, const std::filesystem::path& output,
                                             std::span<const ValuePath> values, TapKind kind, Workers& workers);

}  // namespace onnxq
