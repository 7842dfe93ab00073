#include "models/architectures/all.h"
#include "models/architectures/gpt2.h"
#include "models/architectures/vit.h"
#include "models/blocks/image.h"

namespace onnxq::models {

Parts vit_gpt2(const Request& request) {
  request.require({Task::kImageToText});
  const Config encoder_config = request.config.section("encoder");
  const Config decoder_config = request.config.section("decoder");
  encoder_config.require_text("model_type", "vit");
  decoder_config.require_text("model_type", "gpt2");
  decoder_config.require_none("cross_attention_hidden_size");

  Part encoder;
  const ImageFeatures features = vit_features(encoder_config, request.root["encoder"], pixel_values(encoder));
  encoder.output("last_hidden_state", features.hidden, {kBatch, kEncoderSteps, features.width});
  Parts parts = {{"encoder_model", encoder.model()}};

  const Gpt2 model(decoder_config, request.root["decoder"]);
  const Vocabulary vocabulary = model.vocabulary();
  add_decoders(parts, request, [&](Pass pass) {
    Part part;
    const Value ids = part.integers("input_ids");
    // Clients keep no cache of the image for this family, so every pass reads it.
    Value memory = encoder_memory(part, Pass::kFirst, features.width, false).states;
    if (features.width != model.width())
      memory = linear(memory, request.root["enc_to_dec_proj"], features.width, model.width());
    Decoder decoder(part, pass, model.shape(), ids);
    part.output("logits", vocabulary.score(model(vocabulary.embed(ids), decoder.places(), decoder, memory)),
                {kBatch, kSteps, vocabulary.size()});
    decoder.finish();
    return part;
  });
  return parts;
}

}  // namespace onnxq::models
