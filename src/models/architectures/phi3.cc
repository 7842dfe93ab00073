#include "models/architectures/all.h"
#include "models/blocks/rotary_decoder.h"

namespace onnxq::models {

Parts phi3(const Request& request) {
  RotaryDecoder model(request, {.vocabulary = 32064,
                                .width = 3072,
                                .inner = 8192,
                                .longest = 4096,
                                .epsilon = 1e-5,
                                .rope = {.fraction = "partial_rotary_factor", .yarn_is_longrope = true}});
  model.has_fused_weights = true;
  model.slide(request.config.size_or_none("sliding_window", 0), [](std::int64_t) { return true; });
  return model.build();
}

}  // namespace onnxq::models
