// What JavaScript asks of the core. `Requests` in npm/src/requests.ts has the types of the arguments and results.
#pragma once

#include "calibrating.h"
#include "host.h"

namespace onnxq {

class HostCalibrator final : public Calibrator {
 public:
  std::filesystem::path prepare(const SampleChoice& samples) override;
  std::vector<std::string> calibrate(const std::filesystem::path& input, const std::filesystem::path& output,
                                     const QuantizeOptions& options) override;
};

// measuring.cc
Json answer_instrument(const Json& request);
Json answer_write_gram_model(const Json& request);

}  // namespace onnxq
