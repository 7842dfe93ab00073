#include "options/modes.h"

#include <array>

#include "base/text.h"

namespace onnxq {
namespace {

constexpr std::array<ModeTraits, 9> kModes = {{
    {Mode::kFp16, "fp16", "_fp16", true, 0},
    {Mode::kQ8, "q8", "_quantized", true, 0},
    {Mode::kInt8, "int8", "_int8", true, 0},
    {Mode::kUint8, "uint8", "_uint8", true, 0},
    {Mode::kQ4, "q4", "_q4", true, 32},
    {Mode::kQ4f16, "q4f16", "_q4f16", true, 32},
    {Mode::kBnb4, "bnb4", "_bnb4", true, 64},
    {Mode::kQ2, "q2", "_q2", false, 32},
    {Mode::kQ2f16, "q2f16", "_q2f16", false, 32},
}};

}  // namespace

std::span<const ModeTraits> all_modes() { return kModes; }

const ModeTraits& traits(Mode mode) { return kModes.at(static_cast<std::size_t>(mode)); }

std::string_view mode_name(Mode mode) { return traits(mode).name; }

std::optional<Mode> find_mode(std::string_view name) {
  for (const ModeTraits& row : kModes) {
    if (row.name == name) return row.mode;
  }
  return std::nullopt;
}

std::string variant_file_name(std::string_view model, Mode mode) {
  return formatted("{}{}.onnx", model, traits(mode).suffix);
}

}  // namespace onnxq
