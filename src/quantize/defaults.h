#pragma once

#include <unordered_map>

#include "quantize/plan.h"

namespace onnxq {

// What onnxq does with each weight where the user has not said. Rules look at structure and values, never at names.
class Defaults {
 public:
  Defaults(const AnalysedModel& analysed, const Settings& settings, Probe& probe);

  Decision decide(const Weight& weight) const;
  // The scheme that is nearest to `wanted` among those that the model and the target allow for this weight.
  Decision constrain(const Weight& weight, Scheme wanted) const;

 private:
  std::string reason_to_keep(const Weight& weight) const;
  Decision unquantized(std::string reason) const;
  Scheme eight_bits(const Weight& weight) const;
  Scheme in_blocks(const Weight& weight) const;
  bool can_be_static(const Weight& weight) const;
  bool can_feed_back(const Weight& weight) const;
  bool is_minor(const Weight& weight) const;
  bool wants_blocks(const Weight& weight) const;
  bool suits_four_bit_filters(const Weight& weight) const;
  bool suits_blocks(const Weight& weight) const;

  const AnalysedModel& analysed_;
  const Settings& settings_;
  Probe& probe_;
  std::int64_t total_elements_ = 0;
  bool has_four_bit_filters_ = false;  // For most of the model.
  std::unordered_map<const Weight*, std::int64_t> refined_;
};

}  // namespace onnxq
