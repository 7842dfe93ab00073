#pragma once

#include <filesystem>
#include <vector>

#include "repository/inputs.h"

namespace onnxq {

// The configs and tokenizer files that a client needs beside the models of a repository or a pipeline, and that the
// output root lacks. The paths lead from the root.
std::vector<std::filesystem::path> missing_companions(const RunPaths& paths);

}  // namespace onnxq
