#include "run/quantizer.h"

#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "options/modes.h"
#include "quantize/scheme.h"
#include "run/findings.h"
#include "run/variants.h"

namespace onnxq {
namespace {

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

}  // namespace

Quantizer::Quantizer(const QuantizeOptions& options, QuantizeReport& report)
    : options_(options),
      report_(report),
      resolver_(options),
      workers_(options.threads, options.memory, options.progress),
      overrides_matched_(options.overrides.size()) {
  report.dry_run = options.dry_run;
}

void Quantizer::read_calibration() {
  if (!options_.calibration.empty()) calibration_.emplace(options_.calibration);
}

void Quantizer::build(const InputModel& input, LoadedModel loaded, const std::filesystem::path& folder, Sink* sink,
                      FromCheckpoint* origin) {
  WrittenModel& written = written_.emplace_back(WrittenModel{input.name, list_op_types(loaded.model), {}});
  if (auto warning = resolver_.compare_op_types(input.name, written.op_types)) {
    report_.warnings.push_back(std::move(*warning));
  }
  std::vector<VariantRequest> requests;
  for (const Mode mode : resolver_.modes(input.name)) {
    const std::filesystem::path name =
        variant_name_.empty() ? std::filesystem::path(variant_file_name(input.name, mode)) : variant_name_;
    requests.push_back({resolver_.settings(input.name, mode, written.op_types), folder / name});
  }

  ModelReport& report = report_.models.emplace_back(ModelReport{input.path, loaded.total_bytes(), {}});
  report.nodes = report.optimized_nodes = count_nodes(loaded.model);
  std::vector<BuiltVariant> variants = build_variants(std::move(loaded), calibration_ ? &*calibration_ : nullptr,
                                                      requests, resolver_.max_file_size(), sink, workers_, origin);

  bool has_optimized = false;
  for (std::size_t index = 0; index < variants.size(); ++index) {
    BuiltVariant& built = variants[index];
    Settings& settings = written.variants.emplace_back(std::move(requests[index].settings));
    if (options_.overrides.empty() && !settings.overrides.empty()) warn_of_overruled_edits(settings, built);
    settings.replayed = std::move(built.plan);
    const std::size_t from_recipe = settings.overrides.size() - options_.overrides.size();
    for (std::size_t rule = 0; rule < options_.overrides.size(); ++rule) {
      if (built.overrides_matched.at(from_recipe + rule)) overrides_matched_[rule] = true;
    }
    if (settings.optimize && !std::exchange(has_optimized, true)) {
      report.optimized_nodes = built.float_nodes;
      report.fusions = std::move(built.fusions);
    }
    report.variants.push_back(std::move(built.report));
  }
}

std::string Quantizer::finish() {
  warn_of_idle_overrides();
  workers_.checkpoint();
  if (options_.save_recipe.empty()) return {};
  if (options_.dry_run) report_.warnings.emplace_back("a dry run writes nothing, so the recipe was not saved");
  Recipe recipe = {resolver_.max_file_size(), {}};
  for (const WrittenModel& model : written_) recipe.models.push_back({model.name, model.variants});
  return recipe_text(recipe);
}

void Quantizer::warn_of_idle_overrides() {
  for (std::size_t rule = 0; rule < options_.overrides.size(); ++rule) {
    if (overrides_matched_[rule]) continue;
    report_.warnings.push_back(
        formatted("the pattern {} matched no weight; a pattern must match a whole name, and * stands for any text",
                  quote(options_.overrides[rule].pattern)));
  }
}

}  // namespace onnxq
