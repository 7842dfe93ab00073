#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "onnxq/onnxq.h"
#include "passes/merged_constants.h"

namespace onnxq {

// A weight whose depth was cut into equal parts, of which part i is now the former part order[i].
struct ReorderedWeight {
  ValueId weight = kAbsent;
  Dims order;
};

struct Optimization {
  std::vector<Fusion> fusions;
  std::vector<ReorderedWeight> reordered;
  MergedConstants merged;
};

// Simplifies a normalised model, raises what it recognises, and lowers that for the runtimes of `target`. The model
// computes what it did. Its inputs, outputs and weights keep their names. The operators in `blocked` are not fused.
Optimization optimize(ModelGraph& model, Target target, std::span<const std::string> blocked = {});

// Replaces the operators of graph/raised.h by standard ones, which optimize() raises again.
void spell_out_raised(ModelGraph& model);

}  // namespace onnxq
