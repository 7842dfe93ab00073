#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/workers.h"
#include "formats/onnx/layout.h"
#include "formats/onnx/reader.h"
#include "onnxq/onnxq.h"
#include "options/settings.h"
#include "quantize/files/calibration.h"

namespace onnxq {

struct VariantRequest {
  Settings settings;
  std::filesystem::path path;  // Of the output model.
  TensorStorage storage = TensorStorage::kAsNeeded;
};

struct BuiltVariant {
  VariantReport report;
  std::vector<PlannedWeight> plan;      // What a recipe saves. Empty under compat, where the settings say it all.
  std::vector<bool> overrides_matched;  // For each of the settings' overrides.
  std::uint64_t float_nodes = 0;        // Of the graph that it was made from.
  std::vector<Fusion> fusions;
};

// What is different about a model that was built from a checkpoint: its weights are to be stored as turn_weights()
// has it, and its float file is written in the same pass.
struct FromCheckpoint {
  std::vector<Placement> float_placements;  // Emptied once they are written.
  std::string fingerprint;                  // Of the float file that the calibration was made from, if there is one.
};

// The pipeline for one model: writes all of its variants to `sink`, or only reports on them if that is null.
// `calibration` may be null too.
std::vector<BuiltVariant> build_variants(LoadedModel input, const Calibration* calibration,
                                         std::span<const VariantRequest> requests, std::uint64_t max_file_size,
                                         Sink* sink, Workers& workers, FromCheckpoint* origin = nullptr);

}  // namespace onnxq
