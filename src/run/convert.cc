// A run of `onnxq convert`: builds a checkpoint's graphs, and writes them with their variants in one pass.
#include "run/convert.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "checkpoint/spelled_config.h"
#include "checkpoint/unsupported.h"
#include "formats/onnx/layout.h"
#include "lower/grouped_attention_guards.h"
#include "lower/node_names.h"
#include "lower/turned_weights.h"
#include "models/build.h"
#include "options/modes.h"
#include "options/target.h"
#include "repository/config_record.h"
#include "repository/model_card.h"
#include "repository/output_folders.h"
#include "repository/repository_config.h"
#include "run/quantizer.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;
using models::Task;

constexpr std::uint64_t kLargestCompanion = std::uint64_t{1} << 30;

bool reads_text(Task task, const models::Parts& parts) {
  return task != Task::kImageClasses &&
         (task != Task::kFeatures || parts.begin()->second.values.find("input_ids") != kAbsent);
}

class Run {
 public:
  explicit Run(const ConvertOptions& options) : options_(options), quantizer_(options, report_) {}

  QuantizeReport execute() {
    check_holds_no_model(options_.output);
    refuse_what_needs_the_exporter();
    built_ =
        models::build_checkpoint(options_.input, {options_.task, wanted_parts(), traits(options_.target).fuses_cache});
    report_.warnings.insert(report_.warnings.end(), built_.warnings.begin(), built_.warnings.end());
    std::vector<InputModel> models;
    for (const auto& [name, model] : built_.parts) models.push_back({name, models_folder() / (name + ".onnx")});
    if (options_.writes_variants || is_calibrated()) {
      quantizer_.match_models(models);
      check_recipe();
    }
    if (options_.writes_variants) quantizer_.read_calibration();
    prepare_companions();
    if (!options_.dry_run) lock_folders();

    for (const InputModel& model : models) write_part(model);
    for (const NamedSourcePtr& file : built_.files) file->check_unchanged();
    if (options_.writes_variants) record();
    if (folders_) publish();
    return std::move(report_);
  }

 private:
  fs::path models_folder() const { return options_.output / "onnx"; }
  bool is_calibrated() const { return !options_.calibrated_repository.empty(); }

  void refuse_what_needs_the_exporter() const {
    if (options_.compat) throw Unsupported("--compat matches the Transformers.js script, which starts from an export");
    if (!options_.calibration.empty() && !is_calibrated()) {
      throw Unsupported(
          "a calibration belongs to one float file; for a model that onnxq built, give it to `onnxq quantize`");
    }
  }

  std::set<std::string> wanted_parts() const {
    std::set<std::string> wanted = quantizer_.resolver().listed_models();
    if (options_.target == Target::kTjs2) wanted.emplace("decoder_model_merged");
    std::erase_if(wanted,
                  [](const std::string& name) { return !name.starts_with("decoder_") && name != "encodec_encoder"; });
    return wanted;
  }

  void check_recipe() const {
    if (options_.recipe.empty()) return;
    for (const auto& [name, model] : built_.parts) {
      for (const Mode mode : quantizer_.resolver().modes(name)) {
        const Settings settings = quantizer_.resolver().settings(name, mode, {});
        const auto is_foreign = [&](const PlannedWeight& weight) { return model.values.find(weight.name) == kAbsent; };
        if (settings.compat || std::ranges::any_of(settings.replayed, is_foreign))
          throw Unsupported(
              formatted("{}: the recipe was saved for an exported model", printable_path(options_.recipe)));
      }
    }
  }

  void prepare_companions() {
    const fs::path& source = options_.input;
    texts_ = adapted_companions(source, options_.target == Target::kTjs2);
    texts_.insert(options_.more_files.begin(), options_.more_files.end());
    config_ = config_with_sizes(source, built_.implied_sizes);
    const bool generates = built_.task == Task::kText || built_.parts.contains("decoder_model_merged");
    if (generates && !fs::exists(source / "generation_config.json"))
      texts_["generation_config.json"] = generation_config(config_);
    for (const std::string& name : find_companions(source)) {
      if (name != kRepositoryConfigName && !texts_.contains(name)) copies_.emplace(name, file_in(source, name));
    }
    if (reads_text(built_.task, built_.parts) && !texts_.contains("tokenizer.json") &&
        !copies_.contains("tokenizer.json")) {
      report_.warnings.push_back(formatted(
          "{} has no tokenizer.json, which Transformers.js needs to tokenize; transformers' AutoTokenizer can save one",
          printable_path(source)));
    }
    card_ = {.folder = folder_identity(options_.output).parent_path().filename().string(),
             .base_model = options_.base_model,
             .has_sentence_embedding = built_.parts.begin()->second.values.find("sentence_embedding") != kAbsent};
    if (built_.task != Task::kTextToAudio) card_.pipeline = task_name(built_.task);
    if (built_.task == Task::kFeatures && !reads_text(built_.task, built_.parts))
      card_.pipeline = "image-feature-extraction";
  }

  // They are published in this order. The root is last, as clients read its config.json first.
  void lock_folders() {
    places_ = {models_folder()};
    for (const auto& [name, file] : copies_) places_.push_back((options_.output / name).parent_path());
    if (!options_.save_recipe.empty()) places_.push_back(options_.save_recipe.parent_path());
    std::erase_if(places_,
                  [&](const fs::path& place) { return folder_identity(place) == folder_identity(options_.output); });
    places_.push_back(options_.output);
    folders_.emplace(places_, quantizer_.workers());
    if (fs::exists(options_.output / kRepositoryConfigName)) check_holds_no_model(options_.output);  // Another run's.
  }

  OutputFolder& folder_of(const fs::path& file) {
    const auto place = std::ranges::find(places_, folder_identity(file.parent_path()), folder_identity);
    return (*folders_)[static_cast<std::size_t>(place - places_.begin())];
  }

  void stage(const fs::path& file, std::string_view text) {
    folder_of(file).stage_text(file.filename().string(), text);
    folder_of(file).close_staged();
  }

  void note_file(const std::string& model, std::string_view dtype, const fs::path& path, std::size_t data_files,
                 std::uint64_t bytes, bool has_half_cache) {
    const std::string stem = facts_.stems.emplace_back(path.stem().string());
    facts_.new_files.push_back({model, std::string(dtype), stem, data_files, has_half_cache});
    card_.bytes[stem] = bytes;
  }

  // Adds to `placements` what is still to be written, and returns the model's size.
  std::uint64_t stage_float(ModelGraph model, const InputModel& input, Sink* sink, std::vector<Placement>& placements) {
    Encoders encoders;
    turn_weights(model, encoders);
    if (traits(options_.target).fuses_cache) guard_grouped_attention(model);
    name_gathers_and_slices(model);
    const Layout layout(model, input.path.filename().string(), quantizer_.resolver().max_file_size());
    if (!options_.writes_float) return layout.total_bytes();
    const std::size_t data_files = layout.data_files({}).size();
    note_file(input.name, "fp32", input.path, data_files, layout.total_bytes(), false);
    if (sink != nullptr) layout.stage(*sink, placements);
    return layout.total_bytes();
  }

  void write_part(const InputModel& input) {
    quantizer_.workers().start_model(input.path.filename().string());
    OutputFolder* folder = folders_ ? &folder_of(input.path) : nullptr;
    ModelGraph& model = built_.parts.at(input.name);
    if (facts_.cache == ElementType::kUndefined) facts_.cache = cache_type(model);
    FromCheckpoint origin;
    const std::uint64_t bytes = stage_float(model, input, folder, origin.float_placements);
    if (options_.writes_variants) {
      if (is_calibrated()) {
        const fs::path twin = options_.calibrated_repository / "onnx" / input.path.filename();
        origin.fingerprint = fingerprint(read_model(twin), quantizer_.workers());
      }
      quantizer_.build(input, {std::move(model), built_.files}, models_folder(), folder, &origin);
    } else {
      write_tensors(origin.float_placements, quantizer_.workers());
      report_.models.emplace_back();
    }
    ModelReport& report = report_.models.back();
    report.input = options_.writes_float ? input.path : options_.input;
    report.input_bytes = bytes;
    for (const VariantReport& variant : report.variants)
      note_file(input.name, mode_name(variant.mode), variant.path, variant.data_files.size(), variant.bytes,
                variant.has_half_cache);
    if (folder != nullptr) folder->close_staged();
  }

  void record() {
    const std::string recipe = quantizer_.finish();
    report_.config = record_path(options_.output, report_.warnings);
    const auto no_models = [](Mode) { return std::vector<std::string>(); };
    texts_[report_.config.filename().string()] = config_text(record_run(
        quantizer_.written(), quantizer_.resolver().config(), read_earlier_record(report_.config), no_models));
    if (options_.save_recipe.empty()) return;
    const fs::path& file = options_.save_recipe;
    const std::string name = file.filename().string();
    std::error_code absent;
    if (name.empty() || fs::equivalent(file, options_.config, absent) || fs::is_directory(file) || is_companion(name) ||
        texts_.contains(name) || name == kModelCardName || file.extension().string().starts_with(".onnx")) {
      fail_usage(formatted("{}: the recipe needs a file of its own", printable_path(file)),
                 "name one such as recipe.json");
    }
    if (folders_) stage(file, recipe);
  }

  void publish() {
    for (const auto& [name, file] : copies_) stage(options_.output / name, read_small_file(file, kLargestCompanion));
    if (!fs::exists(options_.output / kModelCardName)) texts_[std::string(kModelCardName)] = model_card(card_);
    for (const auto& [name, text] : texts_) stage(options_.output / name, text);
    const auto corrected = correct_config(config_, options_.input / kRepositoryConfigName, facts_);
    stage(options_.output / kRepositoryConfigName, corrected ? corrected->text : config_);
    quantizer_.workers().checkpoint();
    std::vector<fs::path> inputs;
    inputs.reserve(built_.files.size());
    for (const NamedSourcePtr& file : built_.files) inputs.push_back(file->path());
    folders_->publish(inputs);
  }

  const ConvertOptions& options_;
  QuantizeReport report_;
  Quantizer quantizer_;
  models::BuiltCheckpoint built_;
  std::string config_;
  FileTexts texts_;                         // The files of the root that are made,
  std::map<std::string, fs::path> copies_;  // and the companions that are copied.
  FolderFacts facts_;
  CardFacts card_;
  std::vector<fs::path> places_;
  std::optional<OutputFolders> folders_;  // For `places_`. Empty in a dry run.
};

}  // namespace

QuantizeReport convert(const ConvertOptions& options) {
  if (!options.writes_float && !options.writes_variants)
    fail_usage("--float-only and --no-float leave nothing to write", "give one of them");
  return timed([&] { return Run(options).execute(); });
}

void write_repository_to_calibrate(ConvertOptions options) {
  check_holds_no_model(options.output);
  options.output = options.calibrated_repository;
  options.writes_float = true;
  options.writes_variants = false;
  options.dry_run = false;
  options.save_recipe.clear();
  convert(options);
}

}  // namespace onnxq
