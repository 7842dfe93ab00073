// The architectures. Each reads its config and names its tensors; build.cc has the model_type of each.
#pragma once

#include "models/request.h"

namespace onnxq::models {

Parts bart(const Request& request);
Parts bert(const Request& request);
Parts clip(const Request& request);
Parts dinov2(const Request& request);
Parts distilbert(const Request& request);
Parts gemma2(const Request& request);
Parts gemma3(const Request& request);
Parts gpt2(const Request& request);
Parts gpt_neox(const Request& request);
Parts llama(const Request& request);
Parts mistral(const Request& request);
Parts modernbert(const Request& request);
Parts mpnet(const Request& request);
Parts musicgen(const Request& request);
Parts phi3(const Request& request);
Parts qwen2(const Request& request);
Parts qwen3(const Request& request);
Parts roberta(const Request& request);
Parts siglip(const Request& request);
Parts t5(const Request& request);
Parts vit(const Request& request);
Parts vit_gpt2(const Request& request);
Parts whisper(const Request& request);

}  // namespace onnxq::models
