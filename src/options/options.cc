#include "options/options.h"

#include "options/modes.h"
#include "options/target.h"

namespace onnxq {
namespace {

template <typename Visit>
void for_each_option(ModeOptions& own, const ModeOptions& other, const Visit& visit) {
  visit(own.per_channel, other.per_channel);
  visit(own.reduce_range, other.reduce_range);
  visit(own.weight_type, other.weight_type);
  visit(own.block_size, other.block_size);
  visit(own.is_symmetric, other.is_symmetric);
  visit(own.accuracy_level, other.accuracy_level);
  visit(own.quant_type, other.quant_type);
  visit(own.op_block_list, other.op_block_list);
}

}  // namespace

std::vector<std::string_view> mode_names() {
  std::vector<std::string_view> names;
  for (const ModeTraits& mode : all_modes()) names.push_back(mode.name);
  return names;
}

std::vector<std::string_view> target_names() {
  std::vector<std::string_view> names;
  for (const TargetTraits& target : all_targets()) names.emplace_back(target.name);
  return names;
}

ModeOptions ModeOptions::over(const ModeOptions& fallback) const {
  ModeOptions result = *this;
  for_each_option(result, fallback, [](auto& own, const auto& other) {
    if (!own) own = other;
  });
  return result;
}

ModeOptions ModeOptions::unlike(const ModeOptions& other) const {
  ModeOptions result = *this;
  for_each_option(result, other, [](auto& own, const auto& others) {
    if (own == others) own.reset();
  });
  return result;
}

ModeOptions ModeOptions::used_by(Mode mode) const {
  ModeOptions result;
  result.op_block_list = op_block_list;
  if (Settings{.mode = mode}.is_eight_bit()) {
    result.per_channel = per_channel;
    result.reduce_range = reduce_range;
    result.weight_type = weight_type;
  } else if (mode == Mode::kBnb4) {
    result.block_size = block_size;
    result.quant_type = quant_type;
  } else if (mode != Mode::kFp16) {
    result.block_size = block_size;
    result.is_symmetric = is_symmetric;
    result.accuracy_level = accuracy_level;
  }
  return result;
}

ModeOptions all_options_of(const Settings& settings) {
  return {.per_channel = settings.per_channel,
          .reduce_range = settings.reduce_range,
          .weight_type = settings.weight_type,
          .block_size = settings.block_size,
          .is_symmetric = settings.is_symmetric,
          .accuracy_level = std::make_optional(settings.accuracy_level),
          .quant_type = settings.quant_type,
          .op_block_list = settings.op_block_list};
}

void apply_options(const ModeOptions& options, Settings& settings) {
  settings.per_channel = options.per_channel.value_or(settings.per_channel);
  settings.reduce_range = options.reduce_range.value_or(settings.reduce_range);
  settings.weight_type = options.weight_type.value_or(settings.weight_type);
  settings.block_size = options.block_size.value_or(settings.block_size);
  settings.is_symmetric = options.is_symmetric.value_or(settings.is_symmetric);
  // The script writes null for a level that was not asked for, so null leaves the default.
  if (options.accuracy_level && *options.accuracy_level) settings.accuracy_level = *options.accuracy_level;
  settings.quant_type = options.quant_type.value_or(settings.quant_type);
  settings.op_block_list = options.op_block_list.value_or(settings.op_block_list);
}

}  // namespace onnxq
