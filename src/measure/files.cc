#include "measure/files.h"

#include <limits>
#include <utility>

#include "base/error.h"
#include "formats/onnx/save.h"
#include "measure/slices.h"
#include "passes/normalise.h"
#include "quantize/files/calibration.h"

namespace onnxq {
namespace {

void save(const LoadedModel& edited, const std::filesystem::path& output, Workers& workers) {
  save_model(edited, output, std::numeric_limits<std::uint64_t>::max(), TensorStorage::kSoleDataFile, workers);
}

std::vector<Slice> slices_of(const InstrumentedModel& instrumented) {
  if (instrumented.starts.empty()) return {};
  std::vector<std::vector<ValueId>> outputs;
  outputs.reserve(instrumented.inputs.size() + instrumented.extremes.size() + instrumented.copies.size());
  for (const auto& group : instrumented.inputs) outputs.push_back(group.outputs);
  for (const auto& group : instrumented.extremes) outputs.push_back({group.output});
  for (const auto& copy : instrumented.copies) outputs.push_back({copy.output});
  return slice_model(instrumented.model, instrumented.starts, outputs);
}

std::vector<std::string> names_of(const ModelGraph& model, std::span<const ValueId> values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ValueId value : values) names.push_back(model.values.name(value));
  return names;
}

}  // namespace

InstrumentedFile write_instrumented(const std::filesystem::path& input, const std::filesystem::path& output,
                                    const Observing& observing, Workers& workers) {
  LoadedModel loaded = read_model(input);
  InstrumentedFile result = {fingerprint(loaded, workers), {}, {}};
  try {
    result.instrumented = instrument(AnalysedModel(normalise(std::move(loaded.model), false, workers)), observing);
    for (Slice& slice : slices_of(result.instrumented)) {
      std::filesystem::path path = output;
      path.replace_filename(formatted("{}-{}.onnx", output.stem().string(), result.slices.size()));
      result.slices.push_back({path, names_of(slice.model, slice.taken), names_of(slice.model, slice.given)});
      save({std::move(slice.model), loaded.files}, path, workers);
    }
    if (result.slices.empty()) {
      result.slices.push_back({output, {}, {}});
      save({result.instrumented.model, loaded.files}, output, workers);
    }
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
