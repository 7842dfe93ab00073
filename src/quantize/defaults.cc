#include "quantize/defaults.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "options/target.h"
#include "quantize/balance.h"
#include "quantize/block_candidates.h"
#include "quantize/codecs/experts.h"
#include "quantize/folding.h"
#include "quantize/integer_kernels.h"
#include "quantize/sensitive_weights.h"
#include "quantize/static/ranges.h"

namespace onnxq {
namespace {

using enum Scheme::Storage;

constexpr std::int64_t kOpsetWithBroadcasting = 7;
constexpr std::int64_t kOpsetWithDynamicQuantization = 11;
constexpr std::int64_t kOpsetWithNegativeAxes = 11;
// Even a model that is little else keeps shorter vectors exact.
constexpr std::int64_t kLeastQuantizedVector = 4096;
// Integer operators add products of up to 255 x 128 in 32 bits, which hold this many of them.
constexpr std::int64_t kDeepestIntegerSum = std::int64_t{1} << 16;
// Factors take four bytes for each step of the depth, which a narrow weight does not repay.
constexpr std::int64_t kLeastBalancedChannels = 128;
// A model of more elements would not fit WebAssembly's memory while its stacks of matrices unpack.
constexpr std::int64_t kMostUnpackedElements = std::int64_t{1} << 26;
// Beside filters of 4 bits, one that is at most this fraction of the model stays in float16.
constexpr std::int64_t kTinyShare = 256;
// A tensor that is at most this fraction of the model, such as a table of positions, costs little in a wider form.
constexpr std::int64_t kMinorShare = 20;

std::string reason_in_values(const Weight& weight, const ValueFacts& facts) {
  if (facts.has_mask_values || facts.extremes.has_infinity) return "it holds mask values, which must stay exact";
  if (facts.extremes.has_nan) return "it holds NaN";
  if (facts.whole_numbers && facts.extremes.largest_finite > 1) return "it holds whole numbers, which must stay exact";
  if (facts.whole_numbers && facts.extremes.largest_finite > 0 && weight.is_learned()) {
    return "it holds only zeros and ones, which must stay exact";
  }
  if (facts.largest_unmasked >
      (weight.is_learned() ? outlier_level(facts, true) : kHighestCrest * facts.root_mean_square)) {
    return "its values span too wide a range for 8 bits";
  }
  return {};
}

}  // namespace

Defaults::Defaults(const AnalysedModel& analysed, const Settings& settings, Probe& probe)
    : analysed_(analysed), settings_(settings), probe_(probe) {
  for (const Weight& weight : analysed.weights) total_elements_ += weight.tensor->elements();
  std::int64_t in_filters = 0;
  for (const Weight& weight : analysed.weights)
    in_filters += suits_four_bit_filters(weight) ? weight.tensor->elements() : 0;
  has_four_bit_filters_ = 2 * in_filters > total_elements_;
  const bool has_four_bits = settings.mode == Mode::kQ4 || settings.mode == Mode::kQ4f16;
  if (has_four_bits && settings.refine && settings.method == Method::kSearch) {
    refined_ =
        choose_refined(analysed, traits(settings.target), [&](const Weight& weight) { return suits_blocks(weight); });
  }
}

Decision Defaults::decide(const Weight& weight) const {
  const Extremes extremes = probe_.facts(*weight.tensor).extremes;
  if ((extremes.has_nan && weight.is_learned()) || (extremes.has_infinity && weight.has_coefficients())) {
    fail_not_finite(analysed_.model.values.name(weight.value), extremes);
  }
  const Hazard& hazard = analysed_.hazard_of(weight);
  const bool is_cured = hazard.has_uneven_input && settings_.mode != Mode::kFp16;
  if (hazard.needs_float32 && !is_cured) return {{.storage = kFloat}, std::string(hazard.reason)};
  if (settings_.mode == Mode::kFp16) return unquantized({});
  if (std::string reason = reason_to_keep(weight); !reason.empty()) return unquantized(std::move(reason));
  if (!hazard.reason.empty() && !is_cured) return unquantized(std::string(hazard.reason));
  if (settings_.static_settings && settings_.static_settings->stands_alone && !can_be_static(weight) &&
      !weight.is_only_looked_up()) {
    return unquantized("it cannot have fixed ranges");
  }
  if (has_four_bit_filters_ && weight.reader(Role::kConv) != nullptr &&
      weight.tensor->elements() <= total_elements_ / kTinyShare && !wants_blocks(weight))
    return {{.storage = kHalf}, {}};
  Scheme scheme = wants_blocks(weight) ? in_blocks(weight) : eight_bits(weight);
  scheme.balanced |= hazard.has_uneven_input && (scheme.is_eight_bit() || settings_.method != Method::kRtn);
  return constrain(weight, scheme);
}

Decision Defaults::constrain(const Weight& weight, Scheme wanted) const {
  const std::int64_t opset = analysed_.model.opset();
  if (wanted.storage == kFloat) return {wanted, "a pattern or a recipe says so"};
  if (weight.is_input) return unquantized("it is the default of a graph input, which callers may replace");
  if (opset < kOpsetWithBroadcasting)
    return unquantized(formatted("the model has opset {}, and onnxq needs 7 or later", opset));

  const TargetTraits& target = traits(settings_.target);
  if (wanted.is_static && can_be_static(weight)) {
    return {{.storage = wanted.storage,
             .per_tensor = wanted.per_tensor || !allows_channel_scales(*weight.readers.front().node, analysed_.model,
                                                                       *settings_.static_settings),
             .reduce_range = wanted.reduce_range,
             .is_static = true},
            {}};
  }
  wanted.is_static = false;
  if (wanted.gptq) wanted.gptq = !wanted.rtn && wanted.storage != kQ8 && can_feed_back(weight);
  if (wanted.is_eight_bit() && opset < kOpsetWithDynamicQuantization) wanted.weight_only = true;
  if (wanted.is_eight_bit() && weight.has_coefficients() && weight.depth() > kDeepestIntegerSum) {
    wanted.weight_only = true;
  }
  if ((wanted.is_blocks() || wanted.is_bnb4()) && !has_block_operator(analysed_, target, weight, wanted))
    wanted.weight_only = true;
  if (wanted.is_eight_bit() && target.is_standard() && weight.reader(Role::kLstm) != nullptr) wanted.weight_only = true;
  if (wanted.weight_only || weight.reader(Role::kProduct) == nullptr || opset < kOpsetWithNegativeAxes)
    wanted.refined = 0;

  // Such blocks run on from one channel into the next, which only their own operator can follow.
  if (wanted.is_bnb4() && weight.depth() % wanted.block_size != 0) {
    const auto is_other = [&](const Reader& reader) {
      return reader.role != Role::kProduct || reader.channels != weight.channels;
    };
    if (wanted.weight_only || std::ranges::any_of(weight.readers, is_other))
      return {{.storage = kInt8, .weight_only = true}, {}};
    wanted.balanced = false;
  }
  return {wanted, {}};
}

bool Defaults::can_be_static(const Weight& weight) const {
  if (!settings_.static_settings || weight.readers.empty()) return false;
  if (weight.depth() > kDeepestIntegerSum || analysed_.hazard_of(weight).has_uneven_input) return false;
  return std::ranges::all_of(weight.readers, [&](const Reader& reader) {
    if (reader.node == nullptr || reader.input != 1) return false;
    const auto member = as_weighted_node(analysed_.usage, *reader.node, settings_.static_settings->stands_alone);
    return member && may_be_static(*member, analysed_.model, analysed_.statistics, settings_);
  });
}

bool Defaults::can_feed_back(const Weight& weight) const {
  const InputStatistics* inputs = analysed_.inputs_of(weight);
  return inputs != nullptr && inputs->hessian &&
         (weight.tensor->type == ElementType::kHalf ||
          suits_half(probe_.facts(*weight.tensor).extremes.largest_finite));
}

bool Defaults::is_minor(const Weight& weight) const {
  return weight.tensor->elements() <= total_elements_ / kMinorShare;
}

Decision Defaults::unquantized(std::string reason) const {
  return {{.storage = settings_.computes_in_half() ? kHalf : kFloat}, std::move(reason)};
}

std::string Defaults::reason_to_keep(const Weight& weight) const {
  for (const Reader& reader : weight.readers) {
    if (reader.node == nullptr) {
      if (reader.role == Role::kExact) return "it leaves a subgraph for an operator that may need exact values";
      continue;
    }
    if (settings_.blocks(reader.node->op_type))
      return formatted("{} is in the block list", printable(reader.node->op_type));
    if (!settings_.nodes.allows(reader.node->op_type, reader.node->name)) return "its reader was not chosen";
    if (reader.role == Role::kExact) {
      return formatted("it reaches an operator that may need exact values, by way of {}", quote(reader.node->op_type));
    }
  }
  if (weight.readers.empty()) return "only its shape is read";
  if (weight.has_coefficients()) return {};
  if (is_vector(*weight.tensor) && (is_minor(weight) || weight.tensor->elements() < kLeastQuantizedVector)) {
    return "it is a bias or a gain, where rounding costs much and saves little";
  }
  return reason_in_values(weight, probe_.facts(*weight.tensor));
}

Scheme Defaults::eight_bits(const Weight& weight) const {
  // No WebGPU back end has the integer operators, so the 4-bit modes use floats that unpack at load. That of
  // Transformers.js 4 can look up bytes, but only unsigned ones.
  if (!settings_.is_eight_bit() || settings_.q8_blocks)
    return {.storage = weight.is_only_looked_up() ? kUint8 : kInt8, .weight_only = true};

  Scheme scheme{.storage = settings_.weight_type == WeightType::kQInt8 ? kInt8 : kUint8,
                .per_tensor = !settings_.per_channel,
                .reduce_range = settings_.reduce_range};
  if (can_be_static(weight)) {
    scheme.is_static = true;
  } else if (const Reader* product = weight.reader(Role::kProduct)) {
    // Without data, only where the factors cost nothing at run time.
    scheme.balanced = analysed_.inputs_of(weight) != nullptr || norm_before(weight, analysed_.usage).has_value() ||
                      (settings_.optimize && settings_.per_channel &&
                       find_product_fold(analysed_.usage, product->node->input(0), weight.depth()));
    scheme.row_scales = follows_nonlinearity(analysed_.usage, product->node->input(0));
  } else if (const Reader* conv = weight.reader(Role::kConv);
             conv != nullptr && suits_conv_integer(weight, *conv->node)) {
    scheme.storage = kUint8;
  } else {
    scheme.weight_only = weight.reader(Role::kAttention) == nullptr && weight.reader(Role::kLstm) == nullptr;
  }
  return scheme;
}

bool Defaults::wants_blocks(const Weight& weight) const {
  if (weight.reader(Role::kExperts) != nullptr) {
    return runs_packed_experts(traits(settings_.target)) &&
           suits_packed_experts(weight, analysed_.usage, settings_.block_size);
  }
  if (!settings_.is_eight_bit()) return suits_blocks(weight) || suits_four_bit_filters(weight);
  return settings_.q8_blocks && weight.reader(Role::kProduct) != nullptr && suits_blocks(weight);
}

bool Defaults::suits_blocks(const Weight& weight) const {
  const bool is_minor_table = weight.tensor->rank() == 2 && weight.is_only_looked_up() && is_minor(weight);
  return !is_minor_table && is_matrix_for_blocks(weight, analysed_.usage, settings_.block_size);
}

bool Defaults::suits_four_bit_filters(const Weight& weight) const {
  return !settings_.is_eight_bit() && is_filter_for_blocks(weight, settings_.block_size);
}

Scheme Defaults::in_blocks(const Weight& weight) const {
  if (weight.reader(Role::kExperts) != nullptr) {
    return {.storage = settings_.is_eight_bit() ? kQ8 : kQ4,
            .block_size = settings_.block_size,
            .symmetric = true,
            .rtn = settings_.method == Method::kRtn};
  }
  if (settings_.is_eight_bit())
    return {.storage = kQ8, .balanced = norm_before(weight, analysed_.usage).has_value(), .symmetric = true};
  if (weight.reader(Role::kConv) != nullptr)
    return {.storage = kQ4,
            .weight_only = true,
            .block_size = settings_.block_size,
            .symmetric = settings_.is_symmetric,
            .rtn = settings_.method == Method::kRtn};
  const auto refined = refined_.find(&weight);
  const bool rtn = settings_.method == Method::kRtn;
  const Reader* product = weight.reader(Role::kProduct);
  // There the factors would take a Mul of their own, which only observed inputs repay, and on WebGPU not even those.
  const bool spares_a_node = product != nullptr && follows_attention(analysed_.usage, product->node->input(0)) &&
                             (traits(settings_.target).fuses_cache || analysed_.inputs_of(weight) == nullptr);
  const bool balanced =
      !rtn && product != nullptr && !spares_a_node && weight.channel_count() >= kLeastBalancedChannels;
  if (settings_.mode == Mode::kBnb4) {
    return {
        .storage = settings_.quant_type == 1 ? kNf4 : kFp4, .balanced = balanced, .block_size = settings_.block_size};
  }
  // Two bits would lose a token's identity.
  const bool two_bits =
      (settings_.mode == Mode::kQ2 || settings_.mode == Mode::kQ2f16) && weight.reader(Role::kLookup) == nullptr;
  // The standard packs the zero points of one channel on to those of the last.
  const bool fills_bytes = !traits(settings_.target).is_standard() || !has_odd_blocks(weight, settings_.block_size);
  return {.storage = two_bits ? kQ2 : kQ4,
          .weight_only = weight.tensor->rank() > 2 && total_elements_ <= kMostUnpackedElements,
          .balanced = balanced,
          .block_size = settings_.block_size,
          .symmetric = settings_.is_symmetric || !fills_bytes,
          .rtn = rtn,
          .gptq = true,
          .refined = refined != refined_.end() ? refined->second : 0};
}

}  // namespace onnxq
