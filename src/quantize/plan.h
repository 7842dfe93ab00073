#pragma once

#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "analyse/hazards.h"
#include "analyse/probe.h"
#include "analyse/rehearsal/rehearsal.h"
#include "analyse/statistics.h"
#include "analyse/weights.h"
#include "options/settings.h"
#include "passes/merged_constants.h"
#include "quantize/scheme.h"

namespace onnxq {

// How the constants of an optimised model descend from those that users and their recipes know.
struct Lineage {
  ValueId first_invented = kAbsent;  // The optimiser made this value and all later ones.
  MergedConstants merged;
};

// A model with what analysis has found in it. It must not move or change while plans refer to it.
struct AnalysedModel {
  explicit AnalysedModel(ModelGraph normalised, Statistics observed = {}, Lineage descent = {})
      : model(std::move(normalised)),
        usage(model),
        weights(find_weights(model, usage)),
        hazards(find_hazards(model, usage, weights)),
        statistics(std::move(observed)),
        lineage(std::move(descent)) {}
  ~AnalysedModel() = default;
  AnalysedModel(const AnalysedModel&) = delete;
  AnalysedModel& operator=(const AnalysedModel&) = delete;

  // What the weight's products were seen to multiply it by; null if that is unknown, or all zeros.
  const InputStatistics* inputs_of(const Weight& weight) const;
  // `weight` must be one of `weights`.
  const Hazard& hazard_of(const Weight& weight) const { return hazards.of_weights[&weight - weights.data()]; }

  const ModelGraph model;
  const Usage usage;
  const std::vector<Weight> weights;
  const Hazards hazards;
  const Statistics statistics;  // Empty without calibration.
  const Lineage lineage;
  Rehearsal rehearsal;  // To be run before any plan is made, if it is to stand in for the statistics.
};

struct Decision {
  // In the modes that compute in float16, kHalf leaves the weight to that conversion and kFloat withholds it.
  Scheme scheme;
  std::string reason;  // Why it is not quantized.
};

struct Plan {
  std::vector<Decision> decisions;          // One for each weight; none under compat, which has rules of its own.
  std::unordered_set<const Bytes*> pinned;  // The tensors, of any size, that must be left as they are.
  std::vector<bool> overrides_matched;
  std::vector<std::string> warnings;
};

Plan make_plan(const AnalysedModel& analysed, const Settings& settings, Probe& probe);

[[noreturn]] void fail_not_finite(std::string_view weight_name, const Extremes& extremes);

}  // namespace onnxq
