#include "models/blocks/rope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string>

#include "base/elementary.h"
#include "base/text.h"
#include "graph/raised.h"

namespace onnxq::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;
constexpr std::int64_t kWidestHead = 1 << 14;
constexpr const char* kOriginalKey = "original_max_position_embeddings";

constexpr auto kKnownKeys = std::to_array<std::string_view>(
    {"rope_type", "type", "rope_theta", "partial_rotary_factor", "factor", kOriginalKey, "attention_factor",
     "low_freq_factor", "high_freq_factor", "beta_fast", "beta_slow", "mscale", "mscale_all_dim", "truncate",
     "short_factor", "long_factor"});

Config find_parameters(const Config& config, const RopeKeys& keys) {
  if (keys.is_scaled && config.find("rope_scaling")) return config.section("rope_scaling");
  Config all = config.section("rope_parameters");
  if (keys.layer_type.empty()) return all;
  for (const JsonField& member : all.field().members()) {
    if (!member.key().ends_with("_attention")) all.refuse(member.key());
  }
  return all.section(keys.layer_type);
}

double required(const Config& parameters, std::string_view key) {
  parameters.field().at(key);
  return parameters.number(key, 0);
}

void divide(std::vector<float>& frequencies, const JsonField& factors) {
  const std::vector<JsonField> elements = factors.elements();
  if (elements.size() != frequencies.size())
    factors.fail(formatted("has {} numbers, but the heads need {}", elements.size(), frequencies.size()));
  for (std::size_t index = 0; index < elements.size(); ++index)
    frequencies[index] /= static_cast<float>(elements[index].number(1e-6, 1e9));
}

// `share` of the frequency itself, and the rest of it slowed by `factor`.
float blended(float frequency, double factor, double share) {
  return static_cast<float>(std::lerp(frequency / factor, static_cast<double>(frequency), std::clamp(share, 0.0, 1.0)));
}

}  // namespace

Rope::Rope(const Config& config, std::int64_t head_width, std::int64_t longest, const RopeKeys& keys)
    : longest_(longest) {
  const Config parameters = find_parameters(config, keys);
  for (const JsonField& member : parameters.field().members()) {
    if (!member.is_null() && std::ranges::count(kKnownKeys, member.key()) == 0) parameters.refuse(member.key());
  }
  const std::string_view fraction_key = keys.fraction.empty() ? "partial_rotary_factor" : keys.fraction;
  const bool has_own_fraction = parameters.find("partial_rotary_factor").has_value();
  const double fraction = parameters.number("partial_rotary_factor", config.number(fraction_key, keys.usual_fraction));
  if (fraction > 1 || (keys.fraction.empty() && fraction != 1))
    (has_own_fraction ? parameters : config).refuse(has_own_fraction ? "partial_rotary_factor" : fraction_key);
  const auto turned = static_cast<std::int64_t>(static_cast<double>(head_width) * fraction);
  if (turned == 0 || turned % 2 != 0 || turned > kWidestHead)
    config.field().fail(
        formatted("turns {} channels of each head, but must turn an even number up to {}", turned, kWidestHead));

  // In float32, as transformers has it: far into a text, a frequency's last bit shows.
  const double base = parameters.number("rope_theta", config.number(keys.base, keys.usual_base));
  for (std::int64_t channel = 0; channel < turned; channel += 2) {
    const double exponent = static_cast<float>(channel) / static_cast<float>(turned);
    frequencies_.push_back(1 / static_cast<float>(elementary::pow(base, exponent)));
  }

  const char* type_key = parameters.find("rope_type") ? "rope_type" : "type";
  const std::string type = parameters.text(type_key, "default");
  const std::int64_t original =
      std::max<std::int64_t>(2, config.index(kOriginalKey, parameters.index(kOriginalKey, longest)));
  if (type == "linear") {
    for (float& frequency : frequencies_) frequency /= static_cast<float>(required(parameters, "factor"));
  } else if (type == "dynamic" && turned > 2) {
    growth_ = required(parameters, "factor");
  } else if (type == "llama3") {
    stretch_as_llama3(parameters, static_cast<double>(original));
  } else if (type == "longrope" || (keys.yarn_is_longrope && (type == "su" || type == "yarn"))) {
    stretch_as_longrope(parameters, original);
  } else if (type == "yarn") {
    stretch_as_yarn(parameters, base, static_cast<double>(original));
  } else if (type != "default") {
    parameters.refuse(type_key);
  }
  if (!std::ranges::all_of(frequencies_, [](float frequency) { return std::isfinite(frequency); }))
    parameters.field().fail("gives frequencies that are not numbers");
}

void Rope::stretch_as_llama3(const Config& parameters, double original) {
  const double factor = required(parameters, "factor");
  const double low = required(parameters, "low_freq_factor");
  const double high = required(parameters, "high_freq_factor");
  for (float& frequency : frequencies_)
    frequency = blended(frequency, factor, (original * frequency / kTurn - low) / (high - low));
}

void Rope::stretch_as_yarn(const Config& parameters, double base, double original) {
  const double factor = parameters.number("factor", static_cast<double>(longest_) / original);
  const auto gain = [&](double strength) { return factor <= 1 ? 1 : 0.1 * strength * elementary::log(factor) + 1; };
  const bool has_strengths = parameters.find("mscale") && parameters.find("mscale_all_dim");
  gain_ = parameters.number(
      "attention_factor",
      has_strengths ? gain(required(parameters, "mscale")) / gain(required(parameters, "mscale_all_dim")) : gain(1));
  // The pair of channels that turns so often over the original length.
  const auto pair_of = [&](double turns) {
    return static_cast<double>(frequencies_.size()) * elementary::log(original / (turns * kTurn)) /
           elementary::log(base);
  };
  double low = pair_of(parameters.number("beta_fast", 32));
  double high = pair_of(parameters.number("beta_slow", 1));
  if (parameters.flag("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, static_cast<double>(turned() - 1));
  double pair = 0;
  for (float& frequency : frequencies_)
    frequency = blended(frequency, factor, 1 - (pair++ - low) / (high == low ? 0.001 : high - low));
}

void Rope::stretch_as_longrope(const Config& parameters, std::int64_t original) {
  const double factor = parameters.number("factor", static_cast<double>(longest_) / static_cast<double>(original));
  gain_ = parameters.number("attention_factor",
                            factor <= 1 ? 1 : std::sqrt(1 + elementary::log(factor) / elementary::log(original)));
  longest_ = original;
  long_frequencies_ = frequencies_;
  divide(frequencies_, parameters.field().at("short_factor"));
  divide(long_frequencies_, parameters.field().at("long_factor"));
}

Value Rope::frequencies(const Value& highest_position) const {
  if (!long_frequencies_.empty()) {
    const Value is_short = op("Less", {highest_position, integer(longest_)});
    return op("Where", {is_short, numbers(frequencies_), numbers(long_frequencies_)});
  }
  if (growth_ == 0) return numbers(frequencies_);
  const Value excess = op("Relu", {cast(highest_position - integer(longest_ - 1), ElementType::kFloat)});
  std::vector<float> exponents;
  for (std::int64_t channel = 0; channel < turned(); channel += 2)
    exponents.push_back(static_cast<float>(-channel) / static_cast<float>(turned() - 2));
  const Value stretch = excess * (growth_ / static_cast<double>(longest_)) + number(1);
  return op("Pow", {stretch, numbers(exponents)}) * numbers(frequencies_);
}

Angles Rope::of(const Value& radians) const {
  return {op("Cos", {radians}) * gain_, op("Sin", {radians}) * gain_, turned()};
}

Angles Rope::angles(const Value& positions) const {
  const Value radians = cast(unsqueeze(positions, {1, 3}), ElementType::kFloat) *
                        frequencies(reduce("ReduceMax", reshape(positions, {-1}), 0));
  return of(concat({radians, radians}, -1));
}

Angles Rope::table(const Value& count, const Value& highest) const {
  return of(cast(unsqueeze(range(integer(0), count), {1}), ElementType::kFloat) * frequencies(highest));
}

Projected rotate(Projected split, const Angles& angles) {
  for (Value* x : {&split.query, &split.key})
    *x = op(raised::kRotary, {*x, angles.cos, angles.sin}, {int_attribute("turned", angles.turned)}, raised::kDomain);
  return split;
}

}  // namespace onnxq::models
