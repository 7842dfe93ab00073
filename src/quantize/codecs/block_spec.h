// What the codecs of integer blocks ask of the encoder.
#pragma once

#include "quantize/codecs/codec.h"

namespace onnxq {

// Float16, unless the weight's values are too large or too small for that.
ElementType block_scale_type(const CodecRequest& request);

BlockTensors encode_blocks(const CodecRequest& request, std::int64_t spare_channels = 0);

}  // namespace onnxq
