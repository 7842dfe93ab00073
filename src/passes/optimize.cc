#include "passes/optimize.h"

#include "passes/dead_code.h"

namespace onnxq {

std::vector<Fusion> optimize(ModelGraph& model, Target /*target*/) {
  remove_dead_code(model);
  return {};
}

}  // namespace onnxq
