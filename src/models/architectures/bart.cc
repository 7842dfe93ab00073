#include <cmath>
#include "models/architectures/all.h"
#include "models/blocks/bart_stack.h"
#include "models/blocks/sentence_embedding.h"

namespace onnxq::models {
namespace {

struct Bart {
  const Config& config;
  Module root;
  Module model = root.body("model");
  std::int64_t width = config.size("d_model", 1024);
  BartStack encoder = read_stack("encoder");
  BartStack decoder = read_stack("decoder");
  bool is_tied = config.flag("tie_word_embeddings", true);

  BartStack read_stack(std::string_view side) const {
    BartStack stack = BartStack::read(config, side, width, {12, 16, 4096});
    stack.layer.norms_first = false;
    return stack;
  }

  Vocabulary vocabulary(const char* side) const {
    std::vector<Module> copies = {model["shared"]};
    if (is_tied) copies = {model["shared"], model["encoder.embed_tokens"], model["decoder.embed_tokens"]};
    return {model[side]["embed_tokens"], root["lm_head"], is_tied, config.size("vocab_size", 50265), width, copies};
  }

  Value embed(const char* side, const Value& ids, const Value& places) const {
    constexpr std::int64_t kUnusedPositions = 2;
    const Value tokens = vocabulary(side).embed(ids) * (config.flag("scale_embedding", false) ? std::sqrt(width) : 1);
    const Value positions = models::embed(places + integer(kUnusedPositions), model[side]["embed_positions"],
                                          config.size("max_position_embeddings", 1024) + kUnusedPositions, width);
    return encoder.layer.norm(tokens + positions, model[side]["layernorm_embedding"]);
  }

  Value encode(const Value& ids, const Value& mask) const {
    return encoder.encode(embed("encoder", ids, positions_of(ids)), model["encoder"], padding_bias(mask));
  }

  Value decode(const Value& ids, Decoder& attention, const Memory& memory) const {
    return decoder.decode(embed("decoder", ids, attention.places()), model["decoder"], attention, memory);
  }

  // The decoder reads the text again, one step late. Its state at the last end of text is classified.
  ModelGraph classifier() const {
    Part part;
    const Value ids = part.integers("input_ids");
    const Value mask = part.integers("attention_mask");
    const Value late =
        op("Pad", {slice(ids, 1, 0, -1), list({0, 1, 0, 0}), integer(config.index("decoder_start_token_id", 2))});
    Decoder attention(part, Pass::kWhole, decoder.decoder_shape(), ids);
    const Value hidden = decode(late, attention, {encode(ids, mask), mask, padding_bias(mask)});
    const Value end = marked_step(hidden, op("Equal", {ids, integer(config.index("eos_token_id", 2))}), true);
    const Value pooled = tanh(linear(end, root["classification_head.dense"], width, width));
    part.output("logits", linear(pooled, root["classification_head.out_proj"], width, config.labels(3)),
                {kBatch, config.labels(3)});
    return part.model();
  }
};

}  // namespace

Parts bart(const Request& request) {
  request.require({Task::kTextToText, Task::kTextClasses});
  const Bart bart = {request.config, request.root};
  bart.model.ignore({"encoder.version", "decoder.version"});
  if (request.task == Task::kTextClasses) return {{"model", bart.classifier()}};
  Parts parts = {{"encoder_model", text_encoder_part(bart.width, [&](const Value& ids, const Value& mask) {
                    return bart.encode(ids, mask);
                  })}};
  const Vocabulary vocabulary = bart.vocabulary("decoder");
  add_decoders(parts, request, [&](Pass pass) {
    Part part;
    const Value ids = part.integers("input_ids");
    const Memory memory = encoder_memory(part, pass, bart.width, true);
    Decoder attention(part, pass, bart.decoder.decoder_shape(), ids);
    Value logits = vocabulary.score(bart.decode(ids, attention, memory));
    if (request.root.has("final_logits_bias"))
      logits = logits + constant(viewed_as(request.root.tensor("final_logits_bias", {1, vocabulary.size()}),
                                           {vocabulary.size()}));
    part.output("logits", logits, {kBatch, kSteps, vocabulary.size()});
    attention.finish();
    return part;
  });
  return parts;
}

}  // namespace onnxq::models
