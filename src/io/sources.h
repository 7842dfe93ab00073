#pragma once

#include <filesystem>

#include "base/named_source.h"

namespace onnxq {

// A file keeps its own path.
NamedSourcePtr with_name(SourcePtr source, std::filesystem::path name);

}  // namespace onnxq
