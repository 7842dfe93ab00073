#include "models/architectures/all.h"
#include "models/architectures/bert.h"
#include "models/blocks/relative_positions.h"

namespace onnxq::models {

Parts mpnet(const Request& request) {
  BertFamily family(request, "mpnet", "lm_head", 30527);
  family.add_roberta_heads();
  family.layer.attention_names = {"attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o",
                                  "attention.LayerNorm"};
  // transformers takes 32 buckets and a padding id of 1 whatever the config says.
  const RelativePositions relative = {.heads = family.layer.head_count};
  if (request.config.size("relative_attention_num_buckets", relative.buckets) != relative.buckets)
    request.config.refuse("relative_attention_num_buckets");
  TextEncoder& encoder = family.encoder;
  const Value embeddings =
      family.vocabulary.embed(encoder.ids) + family.embed_positions(positions_after_padding(encoder.ids, 1));
  const Value places = positions_of(encoder.ids);
  const Value bias = relative.bias(family.model["encoder.relative_attention_bias"], distances(places, places));
  return encoder.build(request, family.encode(embeddings, bias + padding_bias(encoder.mask)));
}

}  // namespace onnxq::models
