#include "models/build.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "checkpoint/unsupported.h"
#include "models/architectures/all.h"
#include "models/blocks/sentence_embedding.h"

namespace onnxq::models {
namespace {

struct Architecture {
  std::string_view model_type;
  Parts (*build)(const Request&);
};

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"bart", bart},
    {"bert", bert},
    {"clip", clip},
    {"dinov2", dinov2},
    {"distilbert", distilbert},
    {"gemma2", gemma2},
    {"gemma3_text", gemma3},
    {"gpt2", gpt2},
    {"gpt_neox", gpt_neox},
    {"llama", llama},
    {"mistral", mistral},
    {"modernbert", modernbert},
    {"mpnet", mpnet},
    {"musicgen", musicgen},
    {"phi3", phi3},
    {"qwen2", qwen2},
    {"qwen3", qwen3},
    {"roberta", roberta},
    {"siglip", siglip},
    {"t5", t5},
    {"vision-encoder-decoder", vit_gpt2},
    {"vit", vit},
    {"whisper", whisper},
    {"xlm-roberta", roberta},
});

void refuse_if_quantized(const Config& config) {
  for (const char* key : {"quantization_config", "quantization"}) {
    if (const auto found = config.find(key))
      found->fail("says that the checkpoint is quantized already",
                  "convert the float checkpoint that it was made from");
  }
}

}  // namespace

BuiltCheckpoint build_checkpoint(const std::filesystem::path& folder, const BuildOptions& options) {
  const Config config = Config::read(file_in(folder, "config.json"));
  refuse_if_quantized(config);
  const auto architecture = std::ranges::find(kArchitectures, config.text("model_type", ""), &Architecture::model_type);
  if (architecture == kArchitectures.end()) config.refuse("model_type");
  config.require_none("per_layer_config");
  config.require_none("pruned_heads");

  BuiltCheckpoint built = {.task = choose_task(options.task, config, is_sentence_model(folder))};
  if (!CheckpointTensors::are_in(folder))
    throw Unsupported(formatted("{}: there is no {}", printable_path(folder), kWeightsName));
  CheckpointTensors tensors(folder);
  built.files = tensors.files();
  // Buffers that older versions of transformers saved.
  tensors.ignore({"*.position_ids", "*rotary_emb.inv_freq"});
  built.parts = architecture->build(
      {folder, config, Module(tensors), built.task, options.wanted, options.fuses_cache, &built.files});
  tensors.check_all_explained();
  built.implied_sizes = config.implied_sizes();
  if (config.find("auto_map")) {
    built.warnings.push_back(
        formatted("{} has its own Python code; using transformers' maths instead (see --trust-remote-code)",
                  printable_path(folder)));
  }
  return built;
}

}  // namespace onnxq::models
