// A whole run: finds the models, builds their variants, records what was done and publishes all of it together.
#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "options/modes.h"
#include "repository/config_record.h"
#include "repository/file_kinds.h"
#include "repository/inputs.h"
#include "repository/output_folders.h"
#include "repository/repository.h"
#include "run/check.h"
#include "run/quantizer.h"
#include "run/running.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

bool same_place(const fs::path& a, const fs::path& b) {
  return a.filename() == b.filename() && folder_identity(a.parent_path()) == folder_identity(b.parent_path());
}

bool names_a_model(const fs::path& output) {
  std::error_code ignored;
  return output.extension() == ".onnx" && !fs::is_directory(output, ignored);
}

class Run {
 public:
  explicit Run(const QuantizeOptions& options)
      : options_(options),
        quantizer_(options, report_),
        to_one_file_(names_a_model(options.output)),
        paths_(find_paths(options.input, to_one_file_ ? fs::path() : options.output, report_.warnings)) {
    if (paths_.models.size() > 1)
      std::erase_if(paths_.models,
                    [&](const InputModel& model) { return quantizer_.resolver().passes_over(model.name); });
    if (paths_.models.empty())
      fail_input(formatted("{}: the recipe is for a merged decoder, and this has none", printable_path(options.input)));
    quantizer_.match_models(paths_.models);
    if (to_one_file_) direct_to_file();
  }

  void check() {
    check_destinations();
    for (const InputModel& model : paths_.models) {
      for (const Mode mode : quantizer_.resolver().modes(model.name))
        quantizer_.resolver().settings(model.name, mode, {});
    }
  }

  QuantizeReport execute() {
    check_destinations();
    quantizer_.read_calibration();
    if (!options_.calibration.empty()) files_read_.push_back(options_.calibration);
    if (!options_.dry_run) lock_folders();
    if (!to_one_file_) report_.config = record_path(paths_.output_root, report_.warnings);
    const QuantizeConfig earlier = to_one_file_ ? QuantizeConfig() : read_earlier_record(report_.config);

    for (std::size_t index = 0; index < paths_.models.size(); ++index) build(index);
    const std::string recipe = quantizer_.finish();

    if (!to_one_file_) {
      record_config(earlier);
      if (const auto text = corrected_repository_config(paths_, report_.models, cache_type_, report_.warnings))
        stage(root_folder(), kRepositoryConfigName, *text);
    }
    if (!options_.save_recipe.empty()) stage(recipe_folder(), options_.save_recipe.filename().string(), recipe);
    quantizer_.workers().checkpoint();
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

  void direct_to_file() {
    const fs::path& output = options_.output;
    const std::vector<Mode> modes = quantizer_.resolver().modes(paths_.models.front().name);
    if (paths_.models.size() > 1 || modes.size() != 1) {
      fail_usage(formatted("{}: the output must be a folder, not a file, for several {}", printable_path(output),
                           paths_.models.size() > 1 ? "models" : "modes"),
                 "a file takes one model in one mode: onnxq quantize MODEL.onnx --modes q8 -o NAME.onnx");
    }
    if (std::error_code ignored; fs::equivalent(output, paths_.models.front().path, ignored))
      fail_usage(formatted("{}: the output would replace the input", printable_path(output)), "choose another name");
    paths_.output_root = paths_.models_folder = output.parent_path();
    quantizer_.name_variant(output.filename());
    const std::optional<Dtype> dtype = dtype_of(output.stem().string());
    if (dtype && !output.filename().string().ends_with(variant_file_name("", modes.front()))) {
      report_.warnings.push_back(formatted("{} holds {}, but by its name Transformers.js and `verify` take it for {}",
                                           printable_path(output), mode_name(modes.front()), dtype->name));
    }
  }

  // Refuses, before any work, a recipe that would take the place of another file of the run.
  void check_destinations() const {
    std::vector<fs::path> others = {
        options_.config, paths_.output_root / kConfigFileName, paths_.output_root / kSpareConfigFileName,
        paths_.output_root / kRepositoryConfigName, paths_.input_root / kRepositoryConfigName};
    for (const InputModel& model : paths_.models) {
      others.push_back(model.path);
      for (const Mode mode : quantizer_.resolver().modes(model.name)) others.push_back(variant_path(model, mode));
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
    for (const InputModel& model : paths_.models)
      paths.push_back(to_one_file_ ? paths_.models_folder : (paths_.models_folder / model.name).parent_path());
    paths.push_back(paths_.output_root);
    if (!options_.save_recipe.empty()) paths.push_back(options_.save_recipe.parent_path());
    folders_.emplace(paths, quantizer_.workers());
  }

  void build(std::size_t model) {
    const InputModel& input = paths_.models[model];
    quantizer_.workers().start_model((fs::path(input.name).parent_path() / input.path.filename()).string());
    LoadedModel loaded = read_model(input.path);
    for (const auto& file : loaded.files) files_read_.push_back(file->path());
    if (cache_type_ == ElementType::kUndefined) cache_type_ = cache_type(loaded.model);

    OutputFolder* folder = folders_ ? &(*folders_)[model] : nullptr;
    quantizer_.build(input, std::move(loaded), paths_.models_folder, folder);
    if (folder != nullptr) folder->close_staged();
  }

  void stage(std::size_t folder, std::string_view name, const std::string& text) {
    if (folders_) (*folders_)[folder].stage_text(std::string(name), text);
  }

  void record_config(const QuantizeConfig& earlier) {
    const QuantizeConfig config =
        record_run(quantizer_.written(), quantizer_.resolver().config(), earlier, [&](Mode mode) {
          const auto list = paths_.kind == FolderKind::kPipeline ? stems_below : stems_in;
          return list(paths_.models_folder, variant_file_name("", mode));
        });
    if (config.layout != quantizer_.resolver().config().layout) {
      report_.warnings.push_back(formatted("{} is nested by mode, because the layout of {} cannot describe this folder",
                                           printable_path(report_.config), printable_path(options_.config)));
    }
    stage(root_folder(), report_.config.filename().string(), config_text(config));
  }

  const QuantizeOptions& options_;
  QuantizeReport report_;
  Quantizer quantizer_;
  bool to_one_file_;  // The output is a model's file, and no config records it.
  RunPaths paths_;
  std::optional<OutputFolders> folders_;  // Empty in a dry run.
  ElementType cache_type_ = ElementType::kUndefined;
  std::vector<fs::path> files_read_;
};

}  // namespace

void check_quantize(const QuantizeOptions& options) {
  with_system_errors([&] { Run(options).check(); });
}

QuantizeReport quantize(const QuantizeOptions& options) {
  return timed([&] { return Run(options).execute(); });
}

QuantizeReport quantize(const Model& model, Sink& sink, const QuantizeOptions& options) {
  return timed([&] {
    refuse_paths(options.input, options.output);
    const std::string recipe = options.save_recipe.string();
    if (!recipe.empty() && (!is_file_name(recipe) || options.save_recipe.extension().string().starts_with(".onnx"))) {
      fail_usage(formatted("with a sink, save_recipe is the name of a file for it, not {}", quote(recipe)),
                 "give it a name of its own, such as recipe.json");
    }
    QuantizeReport report;
    Quantizer quantizer(options, report);
    const InputModel input = {model_name(model.name()), contents_of(model).path()};
    quantizer.match_models({&input, 1});
    quantizer.read_calibration();
    write_to(sink, model, options.dry_run, [&](Sink* output) {
      quantizer.workers().start_model(model.name());
      quantizer.build(input, contents_of(model), {}, output);
      const std::string text = quantizer.finish();
      if (output == nullptr || recipe.empty()) return;
      output->create(std::array{Sink::File{recipe, text.size()}}).at(0)->write(0, std::as_bytes(std::span(text)));
    });
    return report;
  });
}

}  // namespace onnxq
