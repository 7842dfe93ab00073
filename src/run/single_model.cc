#include "run/single_model.h"

#include <array>
#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "formats/json/escaped_names.h"
#include "io/output_folder.h"
#include "measure/instrument.h"
#include "passes/normalise.h"
#include "platform/system_errors.h"
#include "run/variants.h"

namespace onnxq {
namespace {

std::vector<std::string> run(const SingleModelOptions& options) {
  if (!options.output.has_filename()) {
    fail_usage(formatted("{}: the output needs a file's name, not a folder's", printable_path(options.output)));
  }
  Workers workers(0, QuantizeOptions().memory, options.observer);
  OutputFolder folder(options.output.parent_path(), workers);
  LoadedModel loaded = read_model(options.input);
  const auto files = loaded.files;

  std::optional<Calibration> calibration;
  if (!options.calibration.empty()) calibration.emplace(options.calibration);
  const VariantRequest request{options.settings, options.output,
                               options.external_data ? TensorStorage::kSoleDataFile : TensorStorage::kInline};
  std::vector<BuiltVariant> built =
      build_variants(std::move(loaded), calibration ? &*calibration : nullptr, std::array{request},
                     std::numeric_limits<std::uint64_t>::max(), &folder, workers);
  workers.checkpoint();
  // A caller may replace the model on purpose. Its data files are spared, as other models may read them too.
  std::error_code ignored;
  const bool in_place = std::filesystem::equivalent(options.input, options.output, ignored);
  try {
    for (std::size_t index = in_place ? 1 : 0; index < files.size(); ++index) folder.check_spares(files[index]->path());
  } catch (const Error& error) {
    throw Error(error.kind(), error.what(), "choose another model_output");
  }
  folder.commit();
  return std::move(built.front().report.warnings);
}

Json describe(const InstrumentedModel& instrumented, const std::string& fingerprint) {
  const auto name = [&](ValueId value) { return escaped(instrumented.model.values.name(value)); };
  const auto names = [&](const std::vector<ValueId>& values) {
    Json list = Json::array();
    for (const ValueId value : values) list.emplace_back(name(value));
    return list;
  };
  Json inputs = Json::array();
  for (const auto& group : instrumented.inputs) {
    inputs.push_back(
        Json::object({{"weights", names(group.weights)}, {"depth", group.depth}, {"outputs", names(group.outputs)}}));
  }
  Json extremes = Json::object();
  for (const auto& group : instrumented.extremes) append_member(extremes, name(group.output), names(group.values));
  Json copies = Json::object();
  for (const auto& copy : instrumented.copies) append_member(copies, name(copy.output), name(copy.value));
  return Json::object({{"fingerprint", fingerprint}, {"inputs", inputs}, {"extremes", extremes}, {"copies", copies}});
}

std::string write_instrumented(const std::filesystem::path& input, const std::filesystem::path& output,
                               bool only_static, Workers& workers) {
  OutputFolder folder(output.parent_path(), workers);
  LoadedModel loaded = read_model(input);
  const std::string hash = fingerprint(loaded, workers);
  try {
    const AnalysedModel analysed(normalise(std::move(loaded.model), false, workers));
    const InstrumentedModel instrumented = instrument(analysed, only_static);
    std::vector<Placement> placements;
    // The runtime maps a data file, where it would copy weights that are in the model's own.
    Layout(instrumented.model, output.filename(), std::numeric_limits<std::uint64_t>::max(),
           TensorStorage::kSoleDataFile)
        .stage(folder, placements);
    write_tensors(placements, workers);
    for (const auto& file : loaded.files) file->check_unchanged();
    folder.commit();
    return json_text(describe(instrumented, hash), 0);
  } catch (const Error& error) {
    rethrow_about(input, error);
  }
}

}  // namespace

std::string write_instrumented_model(const std::filesystem::path& input, const std::filesystem::path& output,
                                     bool only_static, const Workers::Observer& observer) {
  return with_system_errors([&] {
    Workers workers(0, QuantizeOptions().memory, observer);
    return write_instrumented(input, output, only_static, workers);
  });
}

std::vector<std::string> quantize_single_model(const SingleModelOptions& options) {
  return with_system_errors([&] { return run(options); });
}

}  // namespace onnxq
