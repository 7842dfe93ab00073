#include "measure/files.h"

#include <limits>
#include <utility>

#include "base/error.h"
#include "formats/onnx/save.h"
#include "passes/normalise.h"
#include "quantize/files/calibration.h"

namespace onnxq {
namespace {

void save(const LoadedModel& edited, const std::filesystem::path& output, Workers& workers) {
  save_model(edited, output, std::numeric_limits<std::uint64_t>::max(), TensorStorage::kSoleDataFile, workers);
}

}  // namespace

InstrumentedFile write_instrumented(const std::filesystem::path& input, const std::filesystem::path& output,
                                    bool only_static, Workers& workers) {
  LoadedModel loaded = read_model(input);
  InstrumentedFile result = {fingerprint(loaded, workers), {}};
  try {
    result.instrumented = instrument(AnalysedModel(normalise(std::move(loaded.model), false, workers)), only_static);
    save({result.instrumented.model, loaded.files}, output, workers);
  } catch (const Error& error) {
    rethrow_about(input, error);
  }
  return result;
}

std::vector<std::optional<Tap>> write_tapped(const std::filesystem::path& input, const std::filesystem::path& output,
                                             std::span<const ValuePath> values, TapKind kind, Workers& workers) {
  LoadedModel loaded = read_model(input);
  std::vector<std::optional<Tap>> taps = add_taps(loaded.model, values, kind);
  save(loaded, output, workers);
  return taps;
}

}  // namespace onnxq
