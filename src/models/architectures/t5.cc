#include "models/architectures/t5.h"
#include <cmath>
#include <utility>
#include "models/architectures/all.h"
#include "models/blocks/sentence_embedding.h"

namespace onnxq::models {

T5::T5(const Config& config, Module root)
    : config_(config),
      root_(std::move(root)),
      width_(config.size("d_model", 512)),
      inner_(config.size("d_ff", 2048)),
      heads_{.count = config.size("num_heads", 8), .width = config.size("d_kv", 64), .scale = 1},
      epsilon_(config.number("layer_norm_epsilon", 1e-6)) {
  const std::string kind = config.text("feed_forward_proj", "relu");
  is_gated_ = kind.starts_with("gated-");
  activation_ =
      find_activation(config.text("dense_act_fn", kind == "gated-gelu" ? "gelu_new" : kind.substr(kind.find('-') + 1)));
  if (!activation_) config.refuse(config.find("dense_act_fn") ? "dense_act_fn" : "feed_forward_proj");
}

// transformers 5 saves every T5 as tied, and a head of its own all the same.
Vocabulary T5::vocabulary(const char* side) const {
  return {root_[side]["embed_tokens"],       root_["lm_head"], config_.flag("tie_word_embeddings", true),
          config_.size("vocab_size", 32128), width_,           {root_["shared"], root_["encoder.embed_tokens"]}};
}

Value T5::position_bias(const Module& stack, const Value& distances, bool is_causal) const {
  constexpr std::int64_t kMost = 1 << 16;
  const RelativePositions relative = {heads_.count, config_.size("relative_attention_num_buckets", 32, kMost),
                                      config_.size("relative_attention_max_distance", 128, kMost), is_causal};
  if (!relative.is_sound()) config_.refuse("relative_attention_num_buckets");
  return relative.bias(stack["block.0.layer.0.SelfAttention.relative_attention_bias"], distances);
}

Value T5::attention(const Value& x, const Module& module, const Attend& attend, const Value* memory) const {
  const std::int64_t all = heads_.count * heads_.width;
  const Module own = module[memory != nullptr ? "EncDecAttention" : "SelfAttention"];
  const Value input = norm(x, module["layer_norm"]);
  const Value& source = memory != nullptr ? *memory : input;
  const Value mixed = attend({linear(input, own["q"], width_, all, false), linear(source, own["k"], width_, all, false),
                              linear(source, own["v"], width_, all, false)});
  return x + linear(mixed, own["o"], all, width_, false);
}

Value T5::feed_forward(const Value& x, const Module& module) const {
  const Module own = module["DenseReluDense"];
  const Value input = norm(x, module["layer_norm"]);
  Value wide = activation_(linear(input, own[is_gated_ ? "wi_0" : "wi"], width_, inner_, false));
  if (is_gated_) wide = wide * linear(input, own["wi_1"], width_, inner_, false);
  return x + linear(wide, own["wo"], inner_, width_, false);
}

Value T5::encode(const Value& ids, const Value& mask) const {
  const Module stack = root_["encoder"];
  const Value places = positions_of(ids);
  const Value bias = position_bias(stack, distances(places, places), false) + padding_bias(mask);
  const auto self = [&](const Projected& merged) { return attend(split_heads(merged, heads_), heads_, bias); };
  Value x = vocabulary("encoder").embed(ids);
  const std::int64_t count = config_.layers("num_layers", 6);
  for (std::int64_t index = 0; index < count; ++index) {
    const Module layer = stack["block"][index]["layer"];
    x = feed_forward(attention(x, layer[0], self), layer[1]);
  }
  return norm(x, stack["final_layer_norm"]);
}

Part T5::decoder_part(Pass pass) const {
  const Module stack = root_["decoder"];
  stack.ignore({"block.0.layer.1.EncDecAttention.relative_attention_bias.weight"});  // The first checkpoints have it.
  const std::int64_t count = config_.layers("num_decoder_layers", config_.layers("num_layers", 6));
  Part part;
  const Value ids = part.integers("input_ids");
  const Memory memory = encoder_memory(part, pass, width_, true);
  Decoder decoder(part, pass, {.layers = count, .heads = heads_, .keeps_encoder = true}, ids);
  const Value bias = position_bias(stack, decoder.distances(), true);
  const Vocabulary words = vocabulary("decoder");
  Value x = words.embed(ids);
  for (std::int64_t index = 0; index < count; ++index) {
    const Module layer = stack["block"][index]["layer"];
    x = attention(x, layer[0], [&](const Projected& merged) { return decoder.self(index, merged, {.bias = bias}); });
    x = attention(
        x, layer[1], [&](const Projected& merged) { return decoder.cross(index, merged, memory.bias); },
        &memory.states);
    x = feed_forward(x, layer[2]);
  }
  const bool is_scaled = config_.flag("scale_decoder_outputs", config_.flag("tie_word_embeddings", true));
  x = norm(x, stack["final_layer_norm"]) * (is_scaled ? 1 / std::sqrt(width_) : 1);
  part.output("logits", words.score(x), {kBatch, kSteps, words.size()});
  decoder.finish();
  return part;
}

Parts t5(const Request& request) {
  const T5 model(request.config, request.root);
  if (request.task == Task::kFeatures && !request.root["decoder"].exists()) {
    Part part;
    const Value ids = part.integers("input_ids");
    const Value mask = part.integers("attention_mask");
    add_features(part, request, model.encode(ids, mask), mask, model.width());
    return {{"model", part.model()}};
  }
  request.require({Task::kTextToText});
  Parts parts = {{"encoder_model", text_encoder_part(model.width(), [&](const Value& ids, const Value& mask) {
                    return model.encode(ids, mask);
                  })}};
  add_decoders(parts, request, [&](Pass pass) { return model.decoder_part(pass); });
  return parts;
}

}  // namespace onnxq::models
