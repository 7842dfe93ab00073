// A program written for version 0.1.0 (commit f251de3). It must keep compiling and passing as it is. It fills every
// struct by position, so that a member which moves, or a new one that is not last, fails here.
#include <onnxq/error.h>
#include <onnxq/onnxq.h>

#include <filesystem>
#include <iostream>
#include <string>

namespace {

using namespace onnxq;

static_assert(static_cast<int>(Mode::kFp16) == 0 && static_cast<int>(Mode::kQ2f16) == 8);
static_assert(static_cast<int>(Target::kOrt) == 4 && static_cast<int>(Method::kRtn) == 1);
static_assert(static_cast<int>(WeightType::kQUInt8) == 1 && static_cast<int>(Ranges::kMinMax) == 2);
static_assert(static_cast<int>(Error::Kind::kCancelled) == 3);

bool holds(bool condition, const char* what) {
  if (!condition) std::cerr << "no longer true: " << what << '\n';
  return condition;
}

bool has(const std::string& text, const char* part) { return text.find(part) != std::string::npos; }

bool quantizes(const std::filesystem::path& input) {
  const std::filesystem::path output = input.parent_path() / "released";
  bool was_told = false;
  const auto watch = [&](const Progress& progress) {
    was_told = was_told || (!progress.model.empty() && progress.done_bytes <= progress.total_bytes);
    return true;
  };
  // clang-format off
  const QuantizeOptions options = {
      input, output, {Mode::kQ8, Mode::kQ4}, "", false, Target::kOrt, Method::kRtn, "", std::nullopt,
      true, false, WeightType::kQUInt8, 64, true, 4, 1, {"Conv"},
      {Override{"absent", "float"}}, "", output / "recipe.json",
      1, 16 << 20, 1'000'000'000, false, watch};
  // clang-format on
  const QuantizeReport report = quantize(options);
  const VariantReport& variant = report.models.at(0).variants.at(1);
  return holds(variant.mode == Mode::kQ4 && variant.bytes == std::filesystem::file_size(variant.path), "q4 is made") &&
         holds(was_told && std::filesystem::exists(options.save_recipe), "progress is told, and a recipe saved") &&
         holds(report.warnings.size() == 1, "an idle pattern brings a warning") &&
         holds(has(to_json(inspect(variant.path)), "MatMulNBits"), "inspect finds the quantized operator") &&
         holds(inspect(input.string()).bytes == inspect(input.c_str()).bytes, "inspect takes text");
}

bool cancels(const std::filesystem::path& input) {
  try {
    quantize({.input = input, .progress = [](const Progress&) { return false; }});
  } catch (const Error& error) {
    return holds(error.kind() == Error::Kind::kCancelled && error.hint().empty(), "progress cancels");
  }
  return holds(false, "progress cancels");
}

bool reports_print() {
  const VariantReport variant = {Mode::kBnb4, "v.onnx", {"v.onnx_data"}, 7, {KeptWeight{"w", 3, "why"}}, {"mind"}};
  const QuantizeReport quantized = {{ModelReport{"m.onnx", 9, {variant}}}, "c.json", {"all"}, true, 1.5};
  const PortInfo port = {"x", "float32", std::vector{AxisInfo{-1, "n"}}};
  const TensorGroup group = {"float32", 1, 2, 8};
  // clang-format off
  const InspectReport described = {
      "m.onnx", {"m.onnx_data"}, 9, 8, {OpsetInfo{"ai.onnx", 17}}, {port}, {port}, 5, 4, 3,
      {OperatorCount{"Add", 5}}, {}, {group}, {group}, {TensorInfo{"w", "float32", {1, 2}, 8, "Add"}}};
  // clang-format on
  return holds(has(to_json(quantized), "\"input_bytes\": 9") && has(to_json(quantized), "\"reason\": \"why\"") &&
                   has(to_json(described), "\"subgraphs\": 4") && !version().empty(),
               "reports print as JSON");
}

}  // namespace

int main(int argc, char** argv) {
  return argc == 2 && quantizes(argv[1]) && cancels(argv[1]) && reports_print() ? 0 : 1;
}
