#include "models/blocks/text_generator.h"

#include "models/blocks/sentence_embedding.h"

namespace onnxq::models {

Parts TextGenerator::build(const Request& request) const {
  request.require({Task::kText, Task::kFeatures});
  request.config.require_flag("is_causal", true);
  request.config.require_flag("use_bidirectional_attention", false);
  DecoderShape own_shape = shape;
  own_shape.is_fused = request.fuses_cache;
  const auto make = [&](Pass pass) {
    Part part;
    const Value ids = part.integers("input_ids");
    const Value mask = decoder_mask(part, pass);
    Decoder decoder(part, pass, own_shape, ids, mask);
    const Value hidden = body(vocabulary.embed(ids), decoder);
    if (pass == Pass::kWhole) {
      add_features(part, request, hidden, mask, width);
      return part;
    }
    const Value logits = vocabulary.score(hidden);
    part.output("logits", logit_cap == 0 ? logits : tanh(logits * (1 / logit_cap)) * logit_cap,
                {kBatch, kSteps, vocabulary.size()});
    decoder.finish();
    return part;
  };
  if (request.task == Task::kFeatures) request.root.ignore({"lm_head.*", "embed_out.*", "score.*"});

  Parts parts;
  parts["model"] = make(request.task == Task::kText ? Pass::kLater : Pass::kWhole).model();
  if (request.task == Task::kText && !request.wanted.empty()) {
    own_shape.is_fused = false;  // Both halves must have the same inputs.
    add_decoders(parts, request, make);
    if (!request.wanted.contains("decoder_model_merged")) parts.erase("decoder_model_merged");
  }
  return parts;
}

}  // namespace onnxq::models
