#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/workers.h"
#include "formats/onnx/reader.h"

namespace onnxq {

// Writes one float model of a new repository, with data files as Transformers.js fetches them if it is larger than
// `max_file_size`. `parts` is that model, or a decoder and then its twin with a cache, which are merged.
void write_float_model(std::vector<LoadedModel> parts, const std::filesystem::path& output, bool tie_heads,
                       std::uint64_t max_file_size, Workers& workers);

}  // namespace onnxq
