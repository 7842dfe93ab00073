#pragma once

#include <cstdint>
#include <filesystem>

#include "base/workers.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/reader.h"

namespace onnxq {

// Lays one model out, writes it and publishes it, unless one of the files that its tensors come from has changed.
void save_model(const LoadedModel& loaded, const std::filesystem::path& path, std::uint64_t max_file_size,
                TensorStorage storage, Workers& workers);

}  // namespace onnxq
