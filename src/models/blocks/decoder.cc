#include "models/blocks/decoder.h"

#include <limits>
#include <utility>

#include "base/text.h"
#include "repository/merged_decoder.h"

namespace onnxq::models {
namespace {

// Far below any score, and within float16, in which the fused operator may run.
constexpr float kHiddenInHalf = -30000;
constexpr const char* kTotal = "past_sequence_length + sequence_length";

}  // namespace

Decoder::Decoder(Part& part, Pass pass, const DecoderShape& shape, const Value& steps, Value mask)
    : part_(part), pass_(pass), shape_(shape), mask_(std::move(mask)), own_(shape.layers), encoder_(shape.layers) {
  const auto take = [&](const std::string& stem, const char* length) {
    return Entry{part.input(stem + "key", extents(length)), part.input(stem + "value", extents(length))};
  };
  for (std::int64_t layer = 0; pass == Pass::kLater && layer < shape.layers; ++layer) {
    own_[layer] = take(name("past_key_values", layer, "decoder"), "past_sequence_length");
    if (shape.keeps_encoder) encoder_[layer] = take(name("past_key_values", layer, "encoder"), kEncoderSteps);
  }
  const Value count = size_of(steps, 1);
  total_ = pass == Pass::kLater ? size_of(own_.front().key, 2) + count : count;
  if (mask_) total_ = size_of(mask_, 1);
  places_ = range(total_ - count, total_);
  distances_ = models::distances(places_, range(integer(0), total_));
  positions_ = unsqueeze(places_, {0});
}

Value Decoder::take_positions() { return positions_ = part_.integers("position_ids"); }

void Decoder::take_positions_for(const Rope& rope) {
  if (!fuses(&rope)) take_positions();
}

Value Decoder::self(std::int64_t layer, const Projected& merged, const SelfAttention& options) {
  if (fuses(options.rope)) return attend_fused(layer, merged, options);
  Projected split = split_heads(merged, shape_.heads);
  if (options.rope != nullptr)
    split = rotate(split, angles_.try_emplace(options.rope, options.rope->angles(positions_)).first->second);
  Entry& cache = own_.at(layer);
  if (pass_ == Pass::kLater) {
    split.key = concat({cache.key, split.key}, 2);
    split.value = concat({cache.value, split.value}, 2);
  }
  cache = {split.key, split.value};
  Heads heads = shape_.heads;
  heads.scale *= options.scale;
  const Value& causal = causal_bias(options.window, std::numeric_limits<float>::lowest());
  return attend(split, heads, options.bias ? options.bias + causal : causal);
}

bool Decoder::fuses(const Rope* rope) const {
  // The operator demands these sizes, and its WebGPU kernel ignores a cap.
  constexpr std::int64_t kMultiple = 16;
  return shape_.is_fused && pass_ == Pass::kLater && shape_.heads.cap == 0 && shape_.heads.width % kMultiple == 0 &&
         (rope == nullptr || (rope->turned() % kMultiple == 0 && !rope->drifts()));
}

// The operator takes all steps of the mask for tokens, and the bias hides those that are padding. That shifts a row's
// positions all alike, which leaves rotary scores as they are.
Value Decoder::attend_fused(std::int64_t layer, const Projected& merged, const SelfAttention& options) {
  Angles angles;
  if (options.rope != nullptr) {
    const Value highest = reduce("ReduceMax", reduce("ReduceSum", mask_, 1), 0) - integer(1);
    angles = angles_.try_emplace(options.rope, options.rope->table(total_, highest)).first->second;
  }
  const Value last = cast(op("Expand", {total_ - integer(1), sizes_of(mask_, 0)}), ElementType::kInt32);
  Entry& cache = own_.at(layer);
  const Heads& heads = shape_.heads;
  const Value result =
      op("GroupQueryAttention",
         {merged.query, merged.key, merged.value, cache.key, cache.value, last, cast(total_, ElementType::kInt32),
          angles.cos, angles.sin, Value(), causal_bias(options.window, kHiddenInHalf)},
         {int_attribute("num_heads", heads.count), int_attribute("kv_num_heads", heads.groups),
          float_attribute("scale", static_cast<float>(heads.scale * options.scale)),
          int_attribute("do_rotary", options.rope != nullptr ? 1 : 0)},
         kMicrosoftDomain, 3);
  cache = {result.sibling(1), result.sibling(2)};
  return result;
}

Value Decoder::cross(std::int64_t layer, const Projected& merged, const Value& bias, Value* weights) {
  Projected split = split_heads(merged, shape_.heads);
  Entry& cache = encoder_.at(layer);
  if (!cache.key) cache = {split.key, split.value};
  return attend({split.query, cache.key, cache.value}, shape_.heads, bias, weights);
}

void Decoder::finish() {
  const auto give = [&](const std::string& stem, const Entry& entry, const char* length) {
    part_.output(stem + "key", entry.key, extents(length));
    part_.output(stem + "value", entry.value, extents(length));
  };
  for (std::int64_t layer = 0; pass_ != Pass::kWhole && layer < shape_.layers; ++layer) {
    give(name("present", layer, "decoder"), own_[layer], kTotal);
    if (shape_.keeps_encoder && pass_ == Pass::kFirst)
      give(name("present", layer, "encoder"), encoder_[layer], kEncoderSteps);
  }
}

const Value& Decoder::causal_bias(std::int64_t window, float hidden) {
  const Value bias = window_bias(mask_, distances_, 0, window > 0 ? window - 1 : INT64_MAX, hidden);
  return biases_.try_emplace({window, hidden}, bias).first->second;
}

std::string Decoder::name(const char* stem, std::int64_t layer, const char* side) const {
  return shape_.keeps_encoder ? formatted("{}.{}.{}.", stem, layer, side) : formatted("{}.{}.", stem, layer);
}

Value decoder_mask(Part& part, Pass pass) {
  return part.integers("attention_mask", {kBatch, pass == Pass::kLater ? kTotal : kSteps});
}

Memory encoder_memory(Part& part, Pass pass, std::int64_t width, bool has_mask) {
  Memory memory;
  if (has_mask) {
    memory.mask = part.integers("encoder_attention_mask", {kBatch, kEncoderSteps});
    memory.bias = padding_bias(memory.mask);
  }
  if (pass != Pass::kLater) memory.states = part.input("encoder_hidden_states", {kBatch, kEncoderSteps, width});
  return memory;
}

ModelGraph text_encoder_part(std::int64_t width, const std::function<Value(const Value&, const Value&)>& encode) {
  Part part;
  const Value ids = part.integers("input_ids", {kBatch, kEncoderSteps});
  const Value mask = part.integers("attention_mask", {kBatch, kEncoderSteps});
  part.output("last_hidden_state", encode(ids, mask), {kBatch, kEncoderSteps, width});
  return part.model();
}

void add_decoders(Parts& parts, const Request& request, const MakeDecoder& make) {
  ModelGraph first = make(Pass::kFirst).model();
  ModelGraph later = make(Pass::kLater).model();
  if (request.wanted.contains("decoder_model")) parts["decoder_model"] = first;
  if (request.wanted.contains("decoder_with_past_model")) parts["decoder_with_past_model"] = later;
  parts["decoder_model_merged"] = merge_decoders(std::move(first), std::move(later), SameWeights::kByName);
}

}  // namespace onnxq::models
