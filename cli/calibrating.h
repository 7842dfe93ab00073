// `--calibrate`: a host gathers statistics into a temporary file, and the verb then runs as with --calibration.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/onnxq.h"
#include "run/convert.h"

namespace onnxq {

struct SampleChoice {
  std::filesystem::path data;  // Empty if none was given.
  std::optional<int> count;
  std::vector<std::string> columns;  // As typed.
};

// What can run a model. Both functions throw Error.
class Calibrator {
 public:
  virtual ~Calibrator() = default;

  // Reads the samples. Returns an empty folder, which the host removes after the command.
  virtual std::filesystem::path prepare(const SampleChoice& samples) = 0;
  // As `onnxq calibrate`, with the threads, memory and needs_ranges() of `options`. Returns its warnings.
  virtual std::vector<std::string> calibrate(const std::filesystem::path& input, const std::filesystem::path& output,
                                             const QuantizeOptions& options) = 0;
};

// Refuses the options that --calibrate contradicts.
void check_can_calibrate(const QuantizeOptions& options);

// As that, and also what `quantize` with a calibration would refuse before it reads a weight.
void check_for_calibrating(QuantizeOptions options);

// Whether the run may use the ranges of values, which are costly to observe.
bool needs_ranges(const QuantizeOptions& options);

// Both check what they can before any model runs.
QuantizeReport quantize_calibrated(QuantizeOptions options, const SampleChoice& samples, Calibrator& calibrator);
QuantizeReport convert_calibrated(ConvertOptions options, const SampleChoice& samples, Calibrator& calibrator);

// The line that says what --calibrate would gain, or nothing if it has little to offer this run.
std::string calibration_hint(const QuantizeOptions& options, const QuantizeReport& report);

}  // namespace onnxq
