#include "quantize/plan.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/error.h"
#include "quantize/defaults.h"

namespace onnxq {
namespace {

// Its own name, and those of the constants that were merged into it.
std::vector<std::string_view> names_of(ValueId constant, const AnalysedModel& analysed) {
  std::vector<std::string_view> names = {analysed.model.values.name(constant)};
  if (const auto merged = analysed.lineage.merged.find(constant); merged != analysed.lineage.merged.end()) {
    for (const ValueId former : merged->second) {
      if (former != kAbsent) names.emplace_back(analysed.model.values.name(former));
    }
  }
  return names;
}

// Those, the names that it is passed on under, and those of the nodes that read it.
std::vector<std::string_view> names_of(const Weight& weight, const AnalysedModel& analysed) {
  std::vector<std::string_view> names = names_of(weight.value, analysed);
  for (const ValueId alias : weight.aliases) names.emplace_back(analysed.model.values.name(alias));
  for (const Reader& reader : weight.readers) {
    if (reader.node != nullptr && !reader.node->name.empty()) names.emplace_back(reader.node->name);
  }
  return names;
}

class Planner {
 public:
  Planner(const AnalysedModel& analysed, const Settings& settings, Probe& probe)
      : analysed_(analysed), settings_(settings), defaults_(analysed, settings, probe) {
    plan_.overrides_matched.resize(settings.overrides.size());
    for (const PlannedWeight& planned : settings.replayed) replayed_[planned.name] = planned.scheme;
    for (const Override& override : settings.overrides) {
      schemes_.push_back(parse_scheme(override.scheme));
      if (settings.compat && schemes_.back().storage != Scheme::Storage::kFloat) {
        fail_usage(
            formatted("--compat fixes each weight's form, so it cannot take the scheme {}", quote(override.scheme)),
            "drop --compat, or only keep weights in float");
      }
    }
  }

  Plan make() && {
    std::unordered_set<const Bytes*> weights;
    for (const Weight& weight : analysed_.weights) {
      weights.insert(weight.tensor->bytes.get());
      plan_weight(weight);
    }
    for_each_tensor(analysed_.model, [&](std::string_view name, const Tensor& tensor) {
      if (schemes_.empty() || !is_float_or_half(tensor.type) || weights.contains(tensor.bytes.get())) return;
      const std::optional<Scheme> wanted = overridden(names_of(analysed_.model.values.find(name), analysed_));
      if (wanted && wanted->storage == Scheme::Storage::kFloat) plan_.pinned.insert(tensor.bytes.get());
    });
    warn_of_other_model();
    warn_of_unobserved_products();
    return std::move(plan_);
  }

 private:
  std::optional<Scheme> overridden(std::span<const std::string_view> names) {
    std::optional<Scheme> scheme;
    for (std::size_t index = 0; index < schemes_.size(); ++index) {
      const auto matches = [&](std::string_view name) {
        return matches_glob(settings_.overrides[index].pattern, name);
      };
      if (std::ranges::none_of(names, matches)) continue;
      plan_.overrides_matched[index] = true;
      scheme = schemes_[index];
    }
    return scheme;
  }

  std::optional<Scheme> replayed(const Weight& weight) {
    std::optional<Scheme> scheme;
    for (const std::string_view name : names_of(weight.value, analysed_)) {
      const auto entry = replayed_.find(name);
      if (entry != replayed_.end() && !scheme) scheme = parse_scheme(entry->second);
    }
    if (!scheme && weight.value < analysed_.lineage.first_invented) ++unplanned_;
    return scheme;
  }

  void plan_weight(const Weight& weight) {
    std::optional<Scheme> wanted = replayed(weight);
    if (const auto scheme = overridden(names_of(weight, analysed_))) wanted = scheme;
    if (wanted && wanted->storage == Scheme::Storage::kFloat) plan_.pinned.insert(weight.tensor->bytes.get());
    if (settings_.compat) return;

    plan_.decisions.push_back(wanted ? defaults_.constrain(weight, *wanted) : defaults_.decide(weight));
    const Scheme& scheme = plan_.decisions.back().scheme;
    if (settings_.computes_in_half() && scheme.storage == Scheme::Storage::kFloat) {
      plan_.pinned.insert(weight.tensor->bytes.get());
    }
    if (wanted && scheme_text(*wanted) != scheme_text(scheme)) {
      plan_.warnings.push_back(formatted("{} cannot be {} in this model for this target, and is {}",
                                         quote(analysed_.model.values.name(weight.value)), scheme_text(*wanted),
                                         scheme_text(scheme)));
    }
  }

  void warn_of_other_model() {
    // A weight that the optimiser has folded away still has its name.
    const auto missing = std::ranges::count_if(
        replayed_, [&](const auto& entry) { return analysed_.model.values.find(entry.first) == kAbsent; });
    if (replayed_.empty() || (missing == 0 && unplanned_ == 0)) return;
    plan_.warnings.push_back(
        formatted("the recipe was made for another model: {} of its weights are not here, and {} "
                  "weights that it does not name get the default",
                  missing, unplanned_));
  }

  void warn_of_unobserved_products() {
    if (!settings_.calibrated || settings_.mode == Mode::kFp16 ||
        (settings_.static_settings && settings_.static_settings->stands_alone))
      return;
    const auto unobserved = std::ranges::count_if(analysed_.weights, [&](const Weight& weight) {
      return weight.reader(Role::kProduct) != nullptr && analysed_.inputs_of(weight) == nullptr;
    });
    if (unobserved == 0) return;
    plan_.warnings.push_back(
        formatted("the calibration saw no input for {} of the weights, which are quantized without it: they are in a "
                  "loop, or in a branch that did not run",
                  unobserved));
  }

  const AnalysedModel& analysed_;
  const Settings& settings_;
  Defaults defaults_;
  std::vector<Scheme> schemes_;  // Of the overrides.
  std::unordered_map<std::string_view, std::string_view> replayed_;
  std::size_t unplanned_ = 0;
  Plan plan_;
};

}  // namespace

const InputStatistics* AnalysedModel::inputs_of(const Weight& weight) const {
  const InputStatistics* inputs = statistics.input_of(model.values.name(weight.value));
  const bool fits = inputs != nullptr && weight.reader(Role::kProduct) != nullptr &&
                    std::ssize(inputs->energy) == weight.depth() && std::ranges::max(inputs->energy) > 0;
  return fits ? inputs : nullptr;
}

Plan make_plan(const AnalysedModel& analysed, const Settings& settings, Probe& probe) {
  return Planner(analysed, settings, probe).make();
}

void fail_not_finite(std::string_view weight_name, const Extremes& extremes) {
  fail_input(formatted("weight {} holds {}, so it cannot be quantized", quote(weight_name),
                       extremes.has_nan ? "NaN" : "infinite values"),
             "the float model is probably broken; export it again, or leave that weight as it is with --keep");
}

}  // namespace onnxq
