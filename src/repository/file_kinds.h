// What an .onnx file is: a float model, a variant under a name that Transformers.js loads, or another tool's output.
// Every verb asks here.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "graph/graph.h"

namespace onnxq {

struct Dtype {
  std::string_view name;
  std::string_view suffix;  // Of the file's name, before ".onnx".
};

// The variants that Transformers.js loads: onnxq's modes, and those that only other tools write.
std::span<const Dtype> all_dtypes();
// By the name of a file without ".onnx", here called its stem.
std::optional<Dtype> dtype_of(std::string_view stem);

enum class FileKind : std::uint8_t {
  kFloatModel,
  kVariant,       // It has the suffix of a dtype.
  kNamedAsCopy,   // Its name is a neighbour's and a precision or a level, as "encoder.int8" and "model_O3" are.
  kHoldsIntegers  // Its weights are quantized, whatever it is called.
};

// `neighbours` are the stems in the file's folder. `read` is called only if the names do not tell. A file that it
// cannot read counts as a float model, so that the verb which needs it says what is wrong.
FileKind file_kind(std::string_view stem, std::span<const std::string> neighbours,
                   const std::function<ModelGraph()>& read);

// Whether the node makes or reads quantized values.
bool is_quantized_operator(const Node& node);
// Reads at most the first bytes of a few tensors.
bool has_quantized_weights(const ModelGraph& model);

}  // namespace onnxq
