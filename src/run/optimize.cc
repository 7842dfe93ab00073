// A run of `onnxq optimize`: writes the float models that `quantize` would start from.
#include "lower/optimize.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/reader.h"
#include "lower/attention_guards.h"
#include "lower/node_names.h"
#include "options/target.h"
#include "passes/normalise.h"
#include "repository/companions.h"
#include "repository/file_kinds.h"
#include "repository/output_folders.h"
#include "repository/repository.h"
#include "run/findings.h"
#include "run/running.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

// A folder of its own, since beside its input the result would be quantized too.
constexpr std::string_view kDefaultFolder = "optimized";
constexpr std::uint64_t kLargestCompanion = std::uint64_t{1} << 30;

// A dry run has no sink.
OptimizedModel optimize_model(LoadedModel loaded, const fs::path& path, const OptimizeOptions& options, Sink* sink,
                              Workers& workers) {
  if (options.max_file_size == 0) fail_usage("max_file_size must be more than 0");
  OptimizedModel report = {
      .input = loaded.path(), .input_bytes = loaded.total_bytes(), .path = path, .nodes = count_nodes(loaded.model)};
  try {
    ModelGraph model = normalise(std::move(loaded.model), false, workers);
    report.fusions = optimize(model, options.target).fusions;
    if (traits(options.target).has_tjs4_webgpu()) guard_long_attention(model);
    name_gathers_and_slices(model);
    report.optimized_nodes = count_nodes(model);

    const Layout layout(model, path.filename().string(), options.max_file_size);
    report.data_files = layout.data_files(path.parent_path());
    report.bytes = layout.total_bytes();
    report.warnings = target_warnings(model, {.target = options.target}, !report.data_files.empty());
    if (sink != nullptr) {
      std::vector<Placement> placements;
      layout.stage(*sink, placements);
      write_tensors(placements, workers);
    }
  } catch (const Error& error) {
    rethrow_about(report.input, error);
  }
  for (const NamedSourcePtr& file : loaded.files) file->check_unchanged();
  workers.checkpoint();
  return report;
}

bool same_file(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored);
}

class Run {
 public:
  explicit Run(const OptimizeOptions& options)
      : options_(options),
        in_place_(same_file(options.input, options.output)),
        workers_(options.threads, options.memory, options.progress) {}

  OptimizeReport execute() {
    report_.dry_run = options_.dry_run;
    choose_destinations();
    const std::vector<fs::path> companions = missing_companions(paths_);
    if (!options_.dry_run) lock_folders(companions);

    for (std::size_t index = 0; index < destinations_.size(); ++index) build(index);
    const std::optional<std::string> config =
        config_for_optimized_models(paths_, report_.models, cache_type_, report_.warnings);
    if (!folders_) return std::move(report_);

    const std::size_t root = destinations_.size();
    for (std::size_t index = 0; index < companions.size(); ++index) {
      const std::string text = read_small_file(paths_.input_root / companions[index], kLargestCompanion);
      OutputFolder& folder = (*folders_)[root + 1 + index];
      folder.stage_text(companions[index].filename().string(), text);
      folder.close_staged();
    }
    if (config) (*folders_)[root].stage_text(std::string(kRepositoryConfigName), *config);
    spare_neighbours();
    folders_->publish(spared_);
    return std::move(report_);
  }

 private:
  void choose_destinations() {
    const fs::path& output = options_.output;
    const bool is_folder = fs::is_directory(options_.input);
    if (!fs::is_directory(output) && (output.extension() == ".onnx" || in_place_)) {
      if (is_folder) {
        fail_usage(formatted("{}: the output of a folder must be a folder, not a file", printable_path(output)),
                   "name a folder with -o, or one model as the input");
      }
      paths_ = find_paths(options_.input, {}, report_.warnings);
      paths_.output_root = paths_.models_folder = output.parent_path();
      destinations_ = {output};
      if (!in_place_) check_new_name();
      return;
    }
    const fs::path beside = is_folder ? options_.input : options_.input.parent_path();
    paths_ = find_paths(options_.input, output.empty() && !options_.input.empty() ? beside / kDefaultFolder : output,
                        report_.warnings);
    for (const InputModel& model : paths_.models) {
      destinations_.push_back(paths_.models_folder / (model.name + ".onnx"));
      if (in_place_ || !same_file(destinations_.back(), model.path)) continue;
      fail_usage(formatted("{}: the output would replace the input", printable_path(model.path)),
                 "choose another folder with -o; to replace the input, give -o the same path as INPUT");
    }
  }

  void check_new_name() {
    const fs::path& output = options_.output;
    if (const std::optional<Dtype> dtype = dtype_of(output.stem().string())) {
      fail_usage(formatted("{}: a float model of this name would be taken for a {} variant", printable_path(output),
                           dtype->name),
                 "choose another name");
    }
    if (folder_identity(output.parent_path()) == folder_identity(options_.input.parent_path())) {
      report_.warnings.push_back(
          formatted("{} is beside its input, so `onnxq quantize` of the folder takes both; give it the one file",
                    printable_path(output)));
    }
  }

  // In order: the folder of each model, the root, and the folder of each companion.
  void lock_folders(std::span<const fs::path> companions) {
    std::vector<fs::path> folders;
    folders.reserve(destinations_.size() + 1 + companions.size());
    for (const fs::path& destination : destinations_) folders.push_back(destination.parent_path());
    folders.push_back(paths_.output_root);
    for (const fs::path& companion : companions) folders.push_back((paths_.output_root / companion).parent_path());
    folders_.emplace(folders, workers_);
  }

  void build(std::size_t index) {
    const fs::path& input = paths_.models[index].path;
    workers_.start_model(input.filename().string());
    LoadedModel loaded = read_model(input);
    if (!in_place_) spare(loaded);
    if (cache_type_ == ElementType::kUndefined) cache_type_ = cache_type(loaded.model);
    OutputFolder* folder = folders_ ? &(*folders_)[index] : nullptr;
    report_.models.push_back(optimize_model(std::move(loaded), destinations_[index], options_, folder, workers_));
    if (folder != nullptr) folder->close_staged();
  }

  void spare(const LoadedModel& loaded) {
    for (const NamedSourcePtr& file : loaded.files) spared_.push_back(file->path());
  }

  // A model that is replaced takes its data files with it, but another model in the folder may read them too.
  void spare_neighbours() {
    for (const fs::path& destination : destinations_) {
      if (!fs::exists(destination.parent_path() / data_file_name(destination.filename().string(), 0))) continue;
      for (const std::string& stem : stems_in(destination.parent_path(), ".onnx")) {
        const fs::path other = destination.parent_path() / (stem + ".onnx");
        if (std::ranges::any_of(destinations_, [&](const fs::path& own) { return same_file(own, other); })) continue;
        try {
          spare(read_model(other));
        } catch (const Error& error) {
          if (error.kind() != Error::Kind::kInput) throw;  // A damaged model has nothing to lose.
        }
      }
    }
  }

  const OptimizeOptions& options_;
  bool in_place_;
  RunWorkers workers_;
  OptimizeReport report_;
  RunPaths paths_;
  std::vector<fs::path> destinations_;    // For each of the models.
  std::optional<OutputFolders> folders_;  // Empty in a dry run.
  std::vector<fs::path> spared_;          // What the output must not replace.
  ElementType cache_type_ = ElementType::kUndefined;
};

}  // namespace

OptimizeReport optimize(const OptimizeOptions& options) {
  return timed([&] { return Run(options).execute(); });
}

OptimizeReport optimize(const Model& model, Sink& sink, const OptimizeOptions& options) {
  return timed([&] {
    refuse_paths(options.input, options.output);
    RunWorkers workers(options.threads, options.memory, options.progress);
    OptimizeReport report = {.dry_run = options.dry_run};
    write_to(sink, model, options.dry_run, [&](Sink* output) {
      workers.start_model(model.name());
      report.models.push_back(
          optimize_model(contents_of(model), model_name(model.name()) + ".onnx", options, output, workers));
    });
    return report;
  });
}

}  // namespace onnxq
