#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "binding.h"
#include "calibrating.h"

namespace onnxq {

// Calls the Calibrator of python/onnxq/_calibrator.py, from the thread that released the GIL.
class PythonCalibrator final : public Calibrator {
 public:
  PythonCalibrator(nb::handle object, Signals& signals) : object_(object), signals_(signals) {}

  std::filesystem::path prepare(const SampleChoice& samples) override;
  std::vector<std::string> calibrate(const std::filesystem::path& input, const std::filesystem::path& output,
                                     const QuantizeOptions& options) override;

 private:
  nb::handle object_;
  Signals& signals_;
};

}  // namespace onnxq
