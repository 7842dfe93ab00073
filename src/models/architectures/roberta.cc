#include "models/architectures/all.h"
#include "models/architectures/bert.h"

namespace onnxq::models {

Parts roberta(const Request& request) {
  BertFamily family(request, "roberta", "lm_head", request.config.text("model_type", "") == "roberta" ? 50265 : 30522);
  family.add_roberta_heads();
  TextEncoder& encoder = family.encoder;
  const Value positions = positions_after_padding(encoder.ids, request.config.index("pad_token_id", 1));
  const Value tokens = family.vocabulary.embed(encoder.ids) + family.embed_types(integer(0));
  return encoder.build(request, family.encode(tokens + family.embed_positions(positions), padding_bias(encoder.mask)));
}

}  // namespace onnxq::models
