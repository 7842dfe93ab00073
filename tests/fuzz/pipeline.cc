// A run either fails and leaves nothing, or writes what it reports: models that read back, with the input's interface.
// The input is a plain model, whose model_version field chooses the options. FUZZ_VERBOSE=1 prints them.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <protozero/pbf_reader.hpp>
#include <utility>

#include "formats/onnx/reader.h"
#include "invented_calibration.h"
#include "onnxq/onnxq.h"
#include "quantize/files/quantize_config.h"
#include "quantize/files/recipe.h"
#include "support.h"

namespace onnxq::fuzz {
namespace {

namespace fs = std::filesystem;

// The bits from this one up choose the calibration.
constexpr int kCalibrationShift = 40;

std::uint64_t model_version(std::string_view model) {
  constexpr protozero::pbf_tag_type kModelVersion = 5;
  try {
    protozero::pbf_reader reader(model.data(), model.size());
    return reader.next(kModelVersion, protozero::pbf_wire_type::varint) ? reader.get_uint64() : 0;
  } catch (const protozero::exception&) {
    return 0;
  }
}

QuantizeOptions choose_options(std::uint64_t digits) {
  const auto take = [&](std::uint64_t base) { return static_cast<int>(std::exchange(digits, digits / base) % base); };
  constexpr std::array kSchemes = {"float",           "fp16",      "int8,weight-only",   "uint8,per-tensor,smooth",
                                   "int8,row-scales", "q4,smooth", "q2,block=16",        "q4,weight-only,symmetric",
                                   "nf4,weight-only", "fp4",       "q4,smooth,refine=3", "q8,refine"};
  QuantizeOptions options;
  const auto mode = static_cast<Mode>(take(9));
  // A second variant shares encoders and reads with the first.
  options.modes = {mode};
  if (take(4) == 1) options.modes.push_back(mode == Mode::kQ8 ? Mode::kQ4f16 : Mode::kQ8);
  options.target = static_cast<Target>(take(7));
  options.compat = take(3) == 1 && mode < Mode::kQ2;
  options.method = static_cast<Method>(take(2));
  options.per_channel = take(2) == 0;
  options.reduce_range = take(2) == 1;
  options.is_symmetric = take(2) == 1;
  options.quant_type = take(2);
  options.block_size = 16 << take(5);
  if (take(2) == 1) options.max_file_size = 3000;
  if (take(2) == 1) options.memory = 1;
  if (take(8) == 1) options.op_block_list = {"Gather", "Add"};
  if (const std::size_t scheme = take(3 * kSchemes.size()); scheme < kSchemes.size() && !options.compat) {
    options.overrides = {{"*", kSchemes[scheme]}};
  }
  options.threads = 1;
  return options;
}

void choose_calibration(std::uint32_t digits, QuantizeOptions& options) {
  if (digits % 2 == 0 || options.compat) return;
  options.calibration = invent_calibration(options.input, digits / 8);
  const bool has_eight_bits =
      options.modes.size() > 1 || (options.modes.front() >= Mode::kQ8 && options.modes.front() <= Mode::kUint8);
  if (has_eight_bits && digits / 2 % 4 < 3) options.static_ranges = static_cast<Ranges>(digits / 2 % 4);
}

std::vector<std::string> output_names(const ModelGraph& model) {
  std::vector<std::string> names;
  names.reserve(model.graph.outputs.size());
  for (const ValueInfo& output : model.graph.outputs) names.push_back(model.values.name(output.value));
  return names;
}

void check_variant(const VariantReport& variant, const ModelGraph& input) {
  const LoadedModel output = read_model(variant.path);
  require(output.total_bytes() == variant.bytes, "a variant has the size that is reported");
  require(output_names(output.model) == output_names(input), "a variant has the model's outputs");
  require(output.model.graph.inputs.size() <= input.graph.inputs.size(), "a variant needs no new input");
  for (const std::string& warning : variant.warnings) require_printable(warning);
  for (const KeptWeight& kept : variant.kept) require_printable(kept.reason);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::uint64_t digits = model_version(as_text(data, size));
  QuantizeOptions options = choose_options(digits);
  options.input = put_file("model.onnx", as_text(data, size));
  options.output = folder() / "out";
  options.save_recipe = options.output / "recipe.json";
  fs::remove_all(options.output);

  QuantizeReport report;
  if (!accepts([&] {
        choose_calibration(static_cast<std::uint32_t>(digits >> kCalibrationShift), options);
        report = quantize(options);
      })) {
    require(!fs::exists(options.output), "a failed run leaves nothing");
    return 0;
  }
  if (std::getenv("FUZZ_VERBOSE") != nullptr) {
    std::fputs(recipe_text(read_recipe(options.save_recipe)).c_str(), stderr);
  }
  const LoadedModel input = read_model(options.input);
  std::ptrdiff_t files = 2;  // The config and the recipe.
  for (const VariantReport& variant : report.models.at(0).variants) {
    check_variant(variant, input.model);
    files += 1 + std::ssize(variant.data_files);
  }
  require(std::distance(fs::directory_iterator(options.output), {}) == files, "only the reported files are left");
  read_config(report.config);
  read_recipe(options.save_recipe);
  return 0;
}

}  // namespace onnxq::fuzz
