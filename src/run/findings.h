// What the summary says about a finished variant.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "onnxq/onnxq.h"
#include "quantize/context.h"
#include "quantize/plan.h"

namespace onnxq {

// With those of subgraphs and functions.
std::uint64_t count_nodes(const ModelGraph& model);

// The large float tensors that `variant` stores as they were read, largest first.
std::vector<KeptWeight> find_kept_weights(const ModelGraph& variant, const RewriteContext& context);

// Where the target will not load the variant, or is known to run it slower than the float model.
std::vector<std::string> target_warnings(const ModelGraph& variant, const Settings& settings, bool has_data_files);

// Whether much of the model is unpacked at load, and so takes as much memory as before.
bool mostly_unpacks(const AnalysedModel& analysed, const Plan& plan);

bool has_quantized_products(const ModelGraph& variant);

}  // namespace onnxq
