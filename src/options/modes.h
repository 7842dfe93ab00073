#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "onnxq/onnxq.h"

namespace onnxq {

struct ModeTraits {
  Mode mode;
  std::string_view name;
  std::string_view suffix;  // Of the file's name, before ".onnx".
  bool is_default;          // The Transformers.js script wrote it, and onnxq does unless told otherwise.
  int block_size;           // The default; 0 for a mode without blocks.
};

// In the order of Mode.
std::span<const ModeTraits> all_modes();
const ModeTraits& traits(Mode mode);
std::string_view mode_name(Mode mode);
std::optional<Mode> find_mode(std::string_view name);

// "model_q4.onnx" for the model "model".
std::string variant_file_name(std::string_view model, Mode mode);

}  // namespace onnxq
