#include "base/elementary.h"
#include "models/architectures/all.h"
#include "models/architectures/encodec.h"
#include "models/architectures/t5.h"
#include "models/blocks/bart_stack.h"

namespace onnxq::models {
namespace {

Value sinusoids(const Value& places, std::int64_t width) {
  const std::int64_t half = width / 2;
  const auto decay = static_cast<float>(-elementary::log(10000.0) / static_cast<double>(half - 1));
  std::vector<float> frequencies;
  frequencies.reserve(half);
  for (std::int64_t pair = 0; pair < half; ++pair)
    frequencies.push_back(static_cast<float>(elementary::exp(static_cast<double>(static_cast<float>(pair) * decay))));
  const Value radians = cast(unsqueeze(places, {1}), ElementType::kFloat) * numbers(frequencies);
  return concat({op("Cos", {radians}), op("Sin", {radians})}, 1);
}

// input_ids and logits have a row for each codebook of each sequence.
Part decoder_part(const Config& config, const Module& root, std::int64_t codebooks, std::int64_t text_width,
                  Pass pass) {
  constexpr const char* kRows = "total_batch_size_x_num_codebooks";
  const Module model = root["decoder.model.decoder"];
  model.ignore({"embed_positions.weights"});
  const std::int64_t width = config.size("hidden_size", 1024);
  if (width % 2 != 0 || width < 4) config.refuse("hidden_size");
  const std::int64_t codes = config.size("vocab_size", 2048);
  const BartStack stack = {BartStack::named_layer({.width = width,
                                                   .head_count = config.divisor("num_attention_heads", 16, width),
                                                   .inner = config.size("ffn_dim", 4096),
                                                   .activation = read_activation(config, "activation_function", "gelu"),
                                                   .biases = {false, false, false}}),
                           config.layers("num_hidden_layers", 24)};
  Part part;
  const Value rows = part.integers("input_ids", {kRows, kSteps});
  Memory memory = encoder_memory(part, pass, text_width, true);
  if (text_width != width) memory.states = linear(memory.states, root["enc_to_dec_proj"], text_width, width);
  memory.states = memory.states * cast(unsqueeze(memory.mask, {2}), ElementType::kFloat);
  Decoder decoder(part, pass, stack.decoder_shape(), rows);

  const Value ids = op("Reshape", {rows, concat({sizes_of(memory.mask, 0), list({codebooks}), sizes_of(rows, 1)}, 0)});
  Value x;
  for (std::int64_t book = 0; book < codebooks; ++book) {
    const Value tokens = embed(pick(ids, 1, book), model["embed_tokens"][book], codes + 1, width);
    x = x ? x + tokens : tokens;
  }
  x = stack.layer.norm(stack.decode(x + sinusoids(decoder.places(), width), model, decoder, memory),
                       model["layer_norm"]);
  std::vector<Value> logits;
  logits.reserve(codebooks);
  for (std::int64_t book = 0; book < codebooks; ++book)
    logits.push_back(linear(x, root["decoder.lm_heads"][book], width, codes, false));
  part.output("logits", op("Reshape", {concat(logits, 1), concat({list({-1}), sizes_of(rows, 1), list({codes})}, 0)}),
              {kRows, kSteps, codes});
  decoder.finish();
  return part;
}

}  // namespace

Parts musicgen(const Request& request) {
  request.require({Task::kTextToAudio});
  const Config config = request.config.section("decoder");
  config.require_none("cross_attention_hidden_size");
  request.config.section("text_encoder").require_text("model_type", "t5");
  const T5 text(request.config.section("text_encoder"), request.root["text_encoder"]);
  const Encodec codec(request.config.section("audio_encoder"), request.root["audio_encoder"]);
  const std::int64_t codebooks = config.layers("num_codebooks", 4);
  // In stereo, the codec decodes each side by itself.
  Parts parts = {
      {"text_encoder",
       text_encoder_part(text.width(), [&](const Value& ids, const Value& mask) { return text.encode(ids, mask); })},
      {"encodec_decode", codec.decoder_part(codebooks / config.divisor("audio_channels", 1, codebooks)).model()}};
  if (request.wanted.contains("encodec_encoder")) {
    parts["encodec_encoder"] = codec.encoder_part().model();
  } else {
    request.root.ignore({"audio_encoder.encoder.*"});
  }
  add_decoders(parts, request,
               [&](Pass pass) { return decoder_part(config, request.root, codebooks, text.width(), pass); });
  return parts;
}

}  // namespace onnxq::models
