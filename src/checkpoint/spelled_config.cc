#include "checkpoint/spelled_config.h"

#include <nlohmann/json.hpp>

#include "checkpoint/tensors.h"
#include "formats/json/json.h"
#include "platform/file.h"

namespace onnxq {

std::string config_with_sizes(const std::filesystem::path& folder, std::span<const ImpliedSize> sizes) {
  const std::filesystem::path file = file_in(folder, "config.json");
  Json root = parse_json_object(read_small_file(file, Config::kLargestFile), file, JsonNumbers::kAsSpelled);
  for (const ImpliedSize& size : sizes) {
    Json* place = &root;
    for (const std::string& key : size.path) place = &(*place)[key];
    *place = size.value;
  }
  return json_text(root, 2, /*ascii_only=*/false) + '\n';
}

std::string generation_config(const std::string& config) {
  const Json root = parse_json_object(config, "config.json");
  Json tokens = Json::object();
  for (const Json& scope : {root.value("decoder", Json()), root}) {
    for (const char* key : {"bos_token_id", "decoder_start_token_id", "eos_token_id", "forced_bos_token_id",
                            "forced_eos_token_id", "pad_token_id"}) {
      if (scope.contains(key) && !scope.at(key).is_null()) tokens[key] = scope.at(key);
    }
  }
  return json_text(tokens, 2) + '\n';
}

}  // namespace onnxq
