#include "base/text.h"
#include "models/architectures/all.h"
#include "models/blocks/bart_stack.h"

namespace onnxq::models {
namespace {

BartStack read_stack(const Config& config, std::string_view side, std::int64_t width) {
  BartStack stack = BartStack::read(config, side, width, {4, 6, 1536});
  stack.layer.biases.key = false;
  return stack;
}

ModelGraph encoder_part(const Config& config, const Module& encoder, std::int64_t width) {
  const std::int64_t bins = config.size("num_mel_bins", 80);
  const std::int64_t steps = config.size("max_source_positions", 1500);
  const auto convolve = [&](const Value& x, const Module& module, std::int64_t in, std::int64_t stride) {
    const Value y =
        op("Conv", {x, module.weight({width, in, 3}), module.bias(width)},
           {ints_attribute("kernel_shape", {3}), ints_attribute("pads", {1, 1}), ints_attribute("strides", {stride})});
    return gelu(named(y, module.node_name("Conv")));
  };
  Part part;
  Value x = convolve(part.input("input_features", {kBatch, bins, 2 * steps}), encoder["conv1"], bins, 1);
  x = transpose(convolve(x, encoder["conv2"], width, 2), {0, 2, 1});
  const BartStack stack = read_stack(config, "encoder", width);
  x = stack.encode(x + encoder["embed_positions"].weight({steps, width}), encoder);
  part.output("last_hidden_state", stack.layer.norm(x, encoder["layer_norm"]), {kBatch, steps, width});
  return part.model();
}

}  // namespace

Parts whisper(const Request& request) {
  request.require({Task::kSpeechToText});
  const Config& config = request.config;
  const Module model = request.root.body("model");
  const std::int64_t width = config.size("d_model", 384);
  Parts parts = {{"encoder_model", encoder_part(config, model["encoder"], width)}};

  const Module own = model["decoder"];
  const BartStack stack = read_stack(config, "decoder", width);
  const Vocabulary vocabulary(own["embed_tokens"], request.root["proj_out"], config.flag("tie_word_embeddings", true),
                              config.size("vocab_size", 51865), width);
  add_decoders(parts, request, [&](Pass pass) {
    Part part;
    const Value ids = part.integers("input_ids");
    const Memory memory = encoder_memory(part, pass, width, false);
    Decoder decoder(part, pass, stack.decoder_shape(), ids);
    const Value positions =
        embed(decoder.places(), own["embed_positions"], config.size("max_target_positions", 448), width);
    std::vector<Value> weights;  // Clients find the times of words in them.
    const Value x = stack.decode(vocabulary.embed(ids) + positions, own, decoder, memory, &weights);
    part.output("logits", vocabulary.score(stack.layer.norm(x, own["layer_norm"])),
                {kBatch, kSteps, vocabulary.size()});
    decoder.finish();
    for (std::size_t layer = 0; layer < weights.size(); ++layer)
      part.output(formatted("cross_attentions.{}", layer), weights[layer],
                  {kBatch, stack.layer.head_count, kSteps, kEncoderSteps});
    return part;
  });
  return parts;
}

}  // namespace onnxq::models
