#include "run/single_model.h"

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "base/error.h"
#include "compat/half_ports.h"
#include "formats/onnx/save.h"
#include "io/output_folder.h"
#include "platform/system_errors.h"
#include "run/variants.h"

namespace onnxq {
namespace {

void check_output(const SingleModelOptions& options) {
  if (!options.output.has_filename()) {
    fail_usage(formatted("{}: the output needs a file's name, not a folder's", printable_path(options.output)));
  }
}

TensorStorage storage_of(const SingleModelOptions& options) {
  return options.external_data ? TensorStorage::kSoleDataFile : TensorStorage::kInline;
}

// onnxruntime saves a model with every domain that it knows, in versions that an older runtime refuses.
void drop_unused_imports(ModelGraph& model) {
  if (!model.functions.empty()) return;
  std::set<std::string> used = {"", "ai.onnx"};
  for_each_node(model.graph, [&](const Node& node) { used.insert(node.domain); });
  std::erase_if(model.opsets, [&](const OpsetImport& import) { return !used.contains(import.domain); });
}

std::vector<std::string> run(const SingleModelOptions& options) {
  check_output(options);
  Workers workers(0, QuantizeOptions().memory, options.observer);
  OutputFolder folder(options.output.parent_path(), workers);
  LoadedModel loaded = read_model(options.input);
  // Only the paths are kept, as Windows does not replace an open file.
  std::vector<std::filesystem::path> files;
  files.reserve(loaded.files.size());
  for (const NamedSourcePtr& file : loaded.files) files.push_back(file->path());

  std::optional<Calibration> calibration;
  if (!options.calibration.empty()) calibration.emplace(options.calibration);
  const VariantRequest request{options.settings, options.output, storage_of(options)};
  std::vector<BuiltVariant> built =
      build_variants(std::move(loaded), calibration ? &*calibration : nullptr, std::array{request},
                     std::numeric_limits<std::uint64_t>::max(), &folder, workers);
  workers.checkpoint();
  // A caller may replace the model on purpose. Its data files are spared, as other models may read them too.
  std::error_code ignored;
  const bool in_place = std::filesystem::equivalent(options.input, options.output, ignored);
  try {
    for (std::size_t index = in_place ? 1 : 0; index < files.size(); ++index) folder.check_spares(files[index]);
  } catch (const Error& error) {
    throw Error(error.kind(), error.what(), "choose another model_output");
  }
  folder.commit();
  return std::move(built.front().report.warnings);
}

}  // namespace

std::vector<std::string> quantize_single_model(const SingleModelOptions& options) {
  return with_system_errors([&] { return run(options); });
}

void copy_single_model(const SingleModelOptions& options, const std::set<std::string>& half_ports) {
  with_system_errors([&] {
    check_output(options);
    Workers workers(0, QuantizeOptions().memory, options.observer);
    LoadedModel loaded = read_model(options.input);
    if (!half_ports.empty()) compat::narrow_ports(loaded.model, half_ports);
    drop_unused_imports(loaded.model);
    save_model(loaded, options.output, std::numeric_limits<std::uint64_t>::max(), storage_of(options), workers);
  });
}

}  // namespace onnxq
