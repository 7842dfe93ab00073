// A whole run: finds the models, builds their variants, records what was done and publishes all of it together.
#include <algorithm>
#include <chrono>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "options/modes.h"
#include "quantize/scheme.h"
#include "repository/config_record.h"
#include "repository/inputs.h"
#include "repository/output_folders.h"
#include "repository/repository.h"
#include "run/resolve.h"
#include "run/system_errors.h"
#include "run/variants.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

bool same_place(const fs::path& a, const fs::path& b) {
  return a.filename() == b.filename() && folder_identity(a.parent_path()) == folder_identity(b.parent_path());
}

// An edit to a recipe's plan has no effect on a weight that one of its patterns matches, which is easy to overlook.
void warn_of_overruled_edits(const Settings& settings, BuiltVariant& built) {
  std::unordered_map<std::string_view, std::string_view> used;
  for (const PlannedWeight& weight : built.plan) used.emplace(weight.name, weight.scheme);
  for (const PlannedWeight& wanted : settings.replayed) {
    const auto found = used.find(wanted.name);
    if (found == used.end() || found->second == scheme_text(parse_scheme(wanted.scheme))) continue;
    built.report.warnings.push_back(
        formatted("{} is stored as {}, not as the recipe's {}; its \"overrides\" win over its \"weights\"",
                  quote(wanted.name), found->second, wanted.scheme));
    return;
  }
}

class Run {
 public:
  explicit Run(const QuantizeOptions& options)
      : options_(options),
        resolver_(options),
        paths_(find_paths(options.input, options.output, report_.warnings)),
        workers_(options.threads, options.memory,
                 [this](std::uint64_t done, std::uint64_t total) {
                   return !options_.progress || options_.progress({current_model_, done, total});
                 }),
        overrides_matched_(options.overrides.size()) {}

  QuantizeReport execute() {
    report_.dry_run = options_.dry_run;
    resolver_.match_models(paths_.models, report_.warnings);
    check_destinations();
    if (!options_.calibration.empty()) files_read_.push_back(calibration_.emplace(options_.calibration).file().path());
    if (!options_.dry_run) lock_folders();
    report_.config = record_path(paths_.output_root, report_.warnings);
    const QuantizeConfig earlier = read_earlier_config();

    for (std::size_t index = 0; index < paths_.models.size(); ++index) build(index);
    warn_of_idle_overrides();

    record_config(earlier);
    if (const auto text = corrected_repository_config(paths_, report_.models, cache_type_, report_.warnings)) {
      stage(root_folder(), kRepositoryConfigName, *text);
    }
    if (!options_.save_recipe.empty()) save_recipe();
    workers_.checkpoint();
    if (folders_) folders_->publish(files_read_);
    return std::move(report_);
  }

 private:
  // Indices into `folders_`, which begins with the folder of each model's variants.
  std::size_t root_folder() const { return paths_.models.size(); }
  std::size_t recipe_folder() const { return root_folder() + 1; }

  fs::path variant_path(const InputModel& model, Mode mode) const {
    return paths_.models_folder / variant_file_name(model.name, mode);
  }

  // Refuses, before any work, a recipe that would take the place of another file of the run.
  void check_destinations() const {
    std::vector<fs::path> others = {
        options_.config, paths_.output_root / kConfigFileName, paths_.output_root / kSpareConfigFileName,
        paths_.output_root / kRepositoryConfigName, paths_.input_root / kRepositoryConfigName};
    for (const InputModel& model : paths_.models) {
      others.push_back(model.path);
      for (const Mode mode : resolver_.modes(model.name)) others.push_back(variant_path(model, mode));
    }
    const fs::path& recipe = options_.save_recipe;
    if (recipe.empty()) return;
    std::error_code ignored;
    if (!recipe.has_filename() || fs::is_directory(recipe, ignored)) {
      fail_usage(formatted("{}: the recipe needs a file's name, not a folder's", printable_path(recipe)));
    }
    if (recipe.extension().string().starts_with(".onnx") ||
        std::ranges::any_of(others, [&](const fs::path& other) { return same_place(recipe, other); })) {
      fail_usage(formatted("{}: the recipe would overwrite a model or a config", printable_path(recipe)),
                 "give it a name of its own, such as recipe.json");
    }
  }

  void lock_folders() {
    std::vector<fs::path> paths;
    paths.reserve(recipe_folder() + 1);
    for (const InputModel& model : paths_.models) paths.push_back((paths_.models_folder / model.name).parent_path());
    paths.push_back(paths_.output_root);
    if (!options_.save_recipe.empty()) paths.push_back(options_.save_recipe.parent_path());
    folders_.emplace(paths, workers_);
  }

  QuantizeConfig read_earlier_config() const {
    if (std::error_code ignored; !fs::exists(report_.config, ignored)) return {};
    try {
      return read_config(report_.config);
    } catch (const Error& error) {
      throw Error(error.kind(), error.what(), "the run must add its entries to this file: mend it or remove it");
    }
  }

  void build(std::size_t model) {
    const InputModel& input = paths_.models[model];
    current_model_ = (fs::path(input.name).parent_path() / input.path.filename()).string();
    workers_.expect(0);
    workers_.checkpoint();
    LoadedModel loaded = read_model(input.path);
    for (const auto& file : loaded.files) files_read_.push_back(file->path());
    if (cache_type_ == ElementType::kUndefined) cache_type_ = cache_type(loaded.model);

    WrittenModel& written = written_.emplace_back(WrittenModel{input.name, list_op_types(loaded.model), {}});
    if (auto warning = resolver_.compare_op_types(input.name, written.op_types)) {
      report_.warnings.push_back(std::move(*warning));
    }
    std::vector<VariantRequest> requests;
    for (const Mode mode : resolver_.modes(input.name)) {
      requests.push_back({resolver_.settings(input.name, mode, written.op_types), variant_path(input, mode)});
    }

    ModelReport& report = report_.models.emplace_back(ModelReport{input.path, loaded.total_bytes(), {}});
    OutputFolder* folder = folders_ ? &(*folders_)[model] : nullptr;
    std::vector<BuiltVariant> variants = build_variants(std::move(loaded), calibration_ ? &*calibration_ : nullptr,
                                                        requests, resolver_.max_file_size(), folder, workers_);
    if (folder != nullptr) folder->close_staged();

    for (std::size_t index = 0; index < variants.size(); ++index) {
      BuiltVariant& built = variants[index];
      Settings& settings = written.variants.emplace_back(std::move(requests[index].settings));
      if (options_.overrides.empty() && !settings.overrides.empty()) warn_of_overruled_edits(settings, built);
      settings.replayed = std::move(built.plan);
      const std::size_t from_recipe = settings.overrides.size() - options_.overrides.size();
      for (std::size_t rule = 0; rule < options_.overrides.size(); ++rule) {
        if (built.overrides_matched.at(from_recipe + rule)) overrides_matched_[rule] = true;
      }
      report.variants.push_back(std::move(built.report));
    }
  }

  void warn_of_idle_overrides() {
    for (std::size_t rule = 0; rule < options_.overrides.size(); ++rule) {
      if (overrides_matched_[rule]) continue;
      report_.warnings.push_back(
          formatted("the pattern {} matched no weight; a pattern must match a whole name, and * stands for any text",
                    quote(options_.overrides[rule].pattern)));
    }
  }

  void stage(std::size_t folder, std::string_view name, const std::string& text) {
    if (folders_) (*folders_)[folder].stage_text(std::string(name), text);
  }

  void record_config(const QuantizeConfig& earlier) {
    const QuantizeConfig config = record_run(written_, resolver_.config(), earlier, [&](Mode mode) {
      const auto list = paths_.kind == FolderKind::kPipeline ? stems_below : stems_in;
      return list(paths_.models_folder, variant_file_name("", mode));
    });
    if (config.layout != resolver_.config().layout) {
      report_.warnings.push_back(formatted("{} is nested by mode, because the layout of {} cannot describe this folder",
                                           printable_path(report_.config), printable_path(options_.config)));
    }
    stage(root_folder(), report_.config.filename().string(), config_text(config));
  }

  void save_recipe() {
    if (options_.dry_run) report_.warnings.emplace_back("a dry run writes nothing, so the recipe was not saved");
    Recipe recipe = {resolver_.max_file_size(), {}};
    for (const WrittenModel& model : written_) recipe.models.push_back({model.name, model.variants});
    stage(recipe_folder(), options_.save_recipe.filename().string(), recipe_text(recipe));
  }

  const QuantizeOptions& options_;
  QuantizeReport report_;
  Resolver resolver_;
  RunPaths paths_;
  std::string current_model_;
  Workers workers_;
  std::optional<Calibration> calibration_;
  std::optional<OutputFolders> folders_;  // Empty in a dry run.
  std::vector<WrittenModel> written_;
  ElementType cache_type_ = ElementType::kUndefined;
  std::vector<fs::path> files_read_;
  std::vector<bool> overrides_matched_;
};

}  // namespace

QuantizeReport quantize(const QuantizeOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  QuantizeReport report = with_system_errors([&] { return Run(options).execute(); });
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return report;
}

}  // namespace onnxq
