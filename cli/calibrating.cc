#include "calibrating.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "options/settings.h"
#include "run/check.h"
#include "run/running.h"

namespace onnxq {
namespace {

// docs/benchmarks.md measures it.
constexpr std::string_view kTypicalGain = "two fifths";
constexpr std::string_view kStatisticsName = "calibration.safetensors";

QuantizeReport with_warnings(const std::vector<std::string>& warnings, QuantizeReport report) {
  report.warnings.insert(report.warnings.begin(), warnings.begin(), warnings.end());
  return report;
}

bool has_four_or_eight_bits(const VariantReport& variant) {
  return variant.mode != Mode::kFp16 && variant.mode != Mode::kQ2 && variant.mode != Mode::kQ2f16;
}

bool has_quantized_products(const ModelReport& model) {
  return std::ranges::any_of(model.variants, [](const VariantReport& variant) {
    return has_four_or_eight_bits(variant) && variant.has_quantized_products;
  });
}

}  // namespace

void check_can_calibrate(const QuantizeOptions& options) {
  if (!options.calibration.empty()) {
    fail_usage("--calibrate cannot be combined with --calibration",
               "the one gathers statistics and the other reads them from a file; give one of them");
  }
  if (options.compat)
    fail_usage("--calibrate cannot be combined with --compat, which rounds as the Transformers.js script does");
}

void check_for_calibrating(QuantizeOptions options) {
  check_can_calibrate(options);
  options.calibration = kStatisticsName;
  check_quantize(options);
}

bool needs_ranges(const QuantizeOptions& options) {
  return options.static_ranges || !options.recipe.empty() || options.modes.empty() ||
         std::ranges::any_of(options.modes, [](Mode mode) { return Settings{.mode = mode}.computes_in_half(); });
}

QuantizeReport quantize_calibrated(QuantizeOptions options, const SampleChoice& samples, Calibrator& calibrator) {
  return timed([&] {
    check_for_calibrating(options);
    options.calibration = calibrator.prepare(samples) / kStatisticsName;
    const std::vector<std::string> warnings = calibrator.calibrate(options.input, options.calibration, options);
    return with_warnings(warnings, quantize(options));
  });
}

QuantizeReport convert_calibrated(ConvertOptions options, const SampleChoice& samples, Calibrator& calibrator) {
  return timed([&] {
    const std::filesystem::path scratch = calibrator.prepare(samples);
    options.calibration = scratch / kStatisticsName;
    options.calibrated_repository = scratch / "float";
    write_repository_to_calibrate(options);
    const std::vector<std::string> warnings =
        calibrator.calibrate(options.calibrated_repository, options.calibration, options);
    return with_warnings(warnings, convert(options));
  });
}

std::string calibration_hint(const QuantizeOptions& options, const QuantizeReport& report) {
  if (options.compat || options.dry_run || !options.calibration.empty() || !options.recipe.empty() ||
      std::ranges::none_of(report.models, has_quantized_products))
    return {};
  return formatted("--calibrate typically takes {} off the error of 4 bits, and less off that of 8\n", kTypicalGain);
}

}  // namespace onnxq
