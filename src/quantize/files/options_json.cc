#include "quantize/files/options_json.h"

#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

namespace onnxq {

ModeOptions read_options(const JsonField& object, std::span<const std::string_view> other_keys,
                         std::span<const std::string_view> choice_keys) {
  std::vector<std::string_view> keys = {"per_channel",  "reduce_range",   "weight_type", "block_size",
                                        "is_symmetric", "accuracy_level", "quant_type",  "op_block_list"};
  keys.insert(keys.end(), other_keys.begin(), other_keys.end());
  object.allow_keys(keys, choice_keys);

  ModeOptions options;
  if (const auto field = object.find("per_channel")) options.per_channel = field->boolean();
  if (const auto field = object.find("reduce_range")) options.reduce_range = field->boolean();
  if (const auto field = object.find("weight_type")) {
    options.weight_type = static_cast<WeightType>(field->choice(kWeightTypeNames));
  }
  if (const auto field = object.find("block_size")) {
    const std::int64_t size = field->integer(0, std::numeric_limits<int>::max());
    if (size != 0 && !is_block_size(size)) field->fail_wanting(kBlockSizes);
    if (size != 0) options.block_size = static_cast<int>(size);
  }
  if (const auto field = object.find("is_symmetric")) options.is_symmetric = field->boolean();
  if (const auto field = object.find("accuracy_level")) {
    options.accuracy_level.emplace(static_cast<int>(field->integer(0, kHighestAccuracyLevel)));
  } else if (object.has("accuracy_level")) {
    options.accuracy_level.emplace();
  }
  if (const auto field = object.find("quant_type")) options.quant_type = static_cast<int>(field->integer(0, 1));
  if (const auto field = object.find("op_block_list")) options.op_block_list = field->strings();
  return options;
}

void write_options(const ModeOptions& options, Json& object) {
  const auto write = [&](const char* key, const auto& option) {
    if (option) object[key] = *option;
  };
  write("per_channel", options.per_channel);
  write("reduce_range", options.reduce_range);
  if (options.weight_type) object["weight_type"] = kWeightTypeNames.at(static_cast<std::size_t>(*options.weight_type));
  write("block_size", options.block_size);
  write("is_symmetric", options.is_symmetric);
  if (const auto& level = options.accuracy_level) object["accuracy_level"] = *level ? Json(**level) : Json();
  write("quant_type", options.quant_type);
  write("op_block_list", options.op_block_list);
}

}  // namespace onnxq
