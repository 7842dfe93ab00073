#include "quantize/defaults.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/text.h"
#include "options/target.h"
#include "quantize/balance.h"
#include "quantize/static/ranges.h"

namespace onnxq {
namespace {

using enum Scheme::Storage;

constexpr std::int64_t kOpsetWithBroadcasting = 7;
constexpr std::int64_t kOpsetWithDynamicQuantization = 11;
// Even a model that is little else keeps shorter vectors exact.
constexpr std::int64_t kLeastQuantizedVector = 4096;
// Integer operators add products of up to 255 x 128 in 32 bits, which hold this many of them.
constexpr std::int64_t kDeepestIntegerSum = std::int64_t{1} << 16;
// Factors take four bytes for each step of the depth, which a narrow weight does not repay.
constexpr std::int64_t kLeastBalancedChannels = 128;
// With fewer filters in a group, ConvInteger is no faster than float, and it is always less exact.
constexpr std::int64_t kLeastIntegerFilters = 64;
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
  Scheme scheme = settings_.is_eight_bit() || !suits_blocks(weight) ? eight_bits(weight) : low_bits(weight);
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
             .per_tensor = wanted.per_tensor || opset < kOpsetWithChannelScales,
             .reduce_range = wanted.reduce_range,
             .is_static = true},
            {}};
  }
  wanted.is_static = false;
  if (wanted.gptq) wanted.gptq = !wanted.rtn && can_feed_back(weight);
  if (wanted.is_eight_bit() && opset < kOpsetWithDynamicQuantization) wanted.weight_only = true;
  if (wanted.is_eight_bit() && weight.has_coefficients() && weight.depth() > kDeepestIntegerSum) {
    wanted.weight_only = true;
  }
  if ((wanted.is_blocks() || wanted.is_bnb4()) && !target.block_operators) wanted.weight_only = true;
  if (wanted.storage == kQ2 && !target.two_bit_matmul) wanted.weight_only = true;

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
  if (!settings_.is_eight_bit()) return {.storage = weight.is_only_looked_up() ? kUint8 : kInt8, .weight_only = true};

  Scheme scheme{.storage = settings_.weight_type == WeightType::kQInt8 ? kInt8 : kUint8,
                .per_tensor = !settings_.per_channel,
                .reduce_range = settings_.reduce_range};
  if (can_be_static(weight)) {
    scheme.is_static = true;
  } else if (const Reader* product = weight.reader(Role::kProduct)) {
    scheme.balanced = analysed_.inputs_of(weight) != nullptr || norm_before(weight, analysed_.usage).has_value();
    scheme.row_scales = follows_nonlinearity(analysed_.usage, product->node->input(0));
  } else if (const Reader* conv = weight.reader(Role::kConv);
             conv != nullptr && weight.channel_count() / kLeastIntegerFilters >= conv->node->int_or("group", 1)) {
    scheme.storage = kUint8;
  } else {
    scheme.weight_only = weight.reader(Role::kAttention) == nullptr && weight.reader(Role::kLstm) == nullptr;
  }
  return scheme;
}

bool Defaults::suits_blocks(const Weight& weight) const {
  const bool has_block_readers = std::ranges::all_of(weight.readers, [&](const Reader& reader) {
    return (reader.role == Role::kProduct || reader.role == Role::kLookup) && reader.channels == weight.channels;
  });
  const bool is_mostly_padding = round_up<std::int64_t>(weight.depth(), settings_.block_size) * 2 > weight.depth() * 3;
  const bool is_minor_table = weight.is_only_looked_up() && is_minor(weight);
  return has_block_readers && weight.tensor->rank() == 2 && !is_mostly_padding && !is_minor_table;
}

Scheme Defaults::low_bits(const Weight& weight) const {
  const bool rtn = settings_.method == Method::kRtn;
  const Reader* product = weight.reader(Role::kProduct);
  const Node* before = product != nullptr ? analysed_.usage.producer(product->node->input(0)) : nullptr;
  // There the factors would take a Mul of their own, which is one dispatch in nine.
  const bool follows_fused_attention =
      traits(settings_.target).fuses_cache && before != nullptr && before->is_microsoft("GroupQueryAttention");
  const bool balanced =
      !rtn && product != nullptr && !follows_fused_attention && weight.channel_count() >= kLeastBalancedChannels;
  if (settings_.mode == Mode::kBnb4) {
    return {
        .storage = settings_.quant_type == 1 ? kNf4 : kFp4, .balanced = balanced, .block_size = settings_.block_size};
  }
  // Two bits would lose a token's identity.
  const bool two_bits =
      (settings_.mode == Mode::kQ2 || settings_.mode == Mode::kQ2f16) && weight.reader(Role::kLookup) == nullptr;
  return {.storage = two_bits ? kQ2 : kQ4,
          .balanced = balanced,
          .block_size = settings_.block_size,
          .symmetric = settings_.is_symmetric,
          .rtn = rtn,
          .gptq = true};
}

}  // namespace onnxq
