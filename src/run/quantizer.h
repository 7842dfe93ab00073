#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "quantize/files/calibration.h"
#include "repository/config_record.h"
#include "run/resolve.h"
#include "run/running.h"
#include "run/variants.h"

namespace onnxq {

// The part of a `quantize` run that does not care where models come from or go. Call its steps in this order.
class Quantizer {
 public:
  // Checks the options. Both arguments must outlive it, and the steps add to `report`.
  Quantizer(const QuantizeOptions& options, QuantizeReport& report);

  void match_models(std::span<const InputModel> models) { resolver_.match_models(models, report_.warnings); }
  void read_calibration();
  // For a run that writes one variant: the name of its file, in place of the usual one.
  void name_variant(std::filesystem::path name) { variant_name_ = std::move(name); }
  // Once for each model. The report puts the variants in `folder`. A dry run has no sink.
  void build(const InputModel& input, LoadedModel loaded, const std::filesystem::path& folder, Sink* sink,
             FromCheckpoint* origin = nullptr);
  // Returns the text of the recipe, if one is to be saved.
  std::string finish();

  const Resolver& resolver() const { return resolver_; }
  RunWorkers& workers() { return workers_; }
  const std::vector<WrittenModel>& written() const { return written_; }

 private:
  void warn_of_idle_overrides();

  const QuantizeOptions& options_;
  QuantizeReport& report_;
  Resolver resolver_;
  RunWorkers workers_;
  std::optional<Calibration> calibration_;
  std::filesystem::path variant_name_;
  std::vector<WrittenModel> written_;
  std::vector<bool> overrides_matched_;
};

}  // namespace onnxq
