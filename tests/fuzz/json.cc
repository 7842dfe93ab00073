// Each JSON reader refuses its input or accepts it, and what is then written reads back the same.
#include "formats/json/json.h"

#include <nlohmann/json.hpp>

#include "encode/stored_values.h"
#include "quantize/files/calibration.h"
#include "quantize/files/quantize_config.h"
#include "quantize/files/recipe.h"
#include "repository/repository_config.h"
#include "support.h"

namespace onnxq::fuzz {
namespace {

template <typename Parse, typename Write>
void check_round_trip(std::string_view bytes, const Parse& parse, const Write& write) {
  std::string text;
  if (!accepts([&] { text = write(parse(bytes, "file.json")); })) return;
  require(write(parse(text, "written.json")) == text, "writing a written file changes nothing");
}

void check_repository_config(std::string_view bytes) {
  const FolderFacts facts = {.new_files = {{"model", "q4", "model_q4", 2}, {"decoder", "fp16", "decoder_fp16", 0}},
                             .cache = ElementType::kFloat,
                             .stems = {"model", "model_q4", "decoder", "decoder_fp16"}};
  std::optional<CorrectedConfig> corrected;
  if (!accepts([&] { corrected = correct_config(bytes, "config.json", facts); }) || !corrected) return;
  require(!correct_config(corrected->text, "config.json", facts), "a corrected config.json needs no correction");
}

void check_calibration(std::string_view header) {
  Statistics statistics;
  const std::filesystem::path path = put_file("stats.safetensors", as_safetensors(header, std::string(256, '?')));
  if (!accepts([&] { statistics = Calibration(path).statistics("f", "model.onnx"); })) return;
  for (const auto& [name, input] : statistics.inputs) {
    const std::size_t depth = input->energy.size();
    require(input->rows > 0 && input->reach.size() == depth, "statistics have rows, and one depth");
    if (!input->hessian) continue;
    std::vector<std::byte> triangle(depth * (depth + 1) / 2 * sizeof(float));
    require(input->hessian->size() == triangle.size(), "a Hessian has that depth");
    input->hessian->read(0, triangle);
  }
  for (const auto& [name, bins] : statistics.histograms) require(read_floats(*bins).size() % 2 == 0, "bins are pairs");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes = as_text(data, size);
  // The other readers start with this one, so they have nothing to add to its refusal.
  if (!accepts([&] { parse_json_object(bytes, "file.json"); })) return 0;
  check_round_trip(
      bytes,
      [](std::string_view text, const char* file) { return parse_json_object(text, file, JsonNumbers::kAsSpelled); },
      [](const Json& value) { return json_text(value, 2); });
  check_round_trip(bytes, parse_config, config_text);
  check_round_trip(bytes, parse_recipe, recipe_text);
  check_repository_config(bytes);
  if (bytes.find("__metadata__") != std::string_view::npos) check_calibration(bytes);
  return 0;
}

}  // namespace onnxq::fuzz
