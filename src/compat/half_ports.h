#pragma once

#include <set>
#include <string>

#include "graph/graph.h"

namespace onnxq::compat {

// Makes the float32 inputs and outputs that have these names float16. An input that has a default or is itself an
// output stays as it is, and so does an output that no node makes.
void narrow_ports(ModelGraph& model, const std::set<std::string>& names);

}  // namespace onnxq::compat
