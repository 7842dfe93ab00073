#pragma once

#include <map>
#include <vector>

#include "graph/values.h"

namespace onnxq {

// For each constant that a fusion made, those that it took the place of. What a user says of them holds for it.
using MergedConstants = std::map<ValueId, std::vector<ValueId>>;

}  // namespace onnxq
