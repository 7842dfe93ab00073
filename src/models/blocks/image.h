// What models of images share.
#pragma once

#include <cstdint>

#include "models/request.h"

namespace onnxq::models {

struct Patches {
  Patches(const Config& config, std::int64_t usual_side);

  std::int64_t channels;
  std::int64_t side;    // Of one patch, in pixels.
  std::int64_t across;  // Patches along each side of the images that the model was trained on.

  std::int64_t count() const { return across * across; }
  // [batch, patches, width]
  Value embed(const Value& pixels, const Module& projection, std::int64_t width, bool has_bias = true) const;
};

Value pixel_values(Part& part, const char* batch = kBatch);

// A learned token for each row of `like`, as [batch, 1, width].
Value token_for_each_row(const TensorPtr& token, const Value& like);

// The one part of a model that gives features, or classes from `summary`.
Parts image_model(const Request& request, Part part, const Value& hidden, std::int64_t width, const Value& summary,
                  std::int64_t summary_width);

}  // namespace onnxq::models
