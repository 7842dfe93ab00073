#include "repository/float_model.h"

#include <utility>

#include "base/error.h"
#include "formats/onnx/save.h"
#include "repository/merged_decoder.h"
#include "repository/tied_head.h"

namespace onnxq {

void write_float_model(std::vector<LoadedModel> parts, const std::filesystem::path& output, bool tie_heads,
                       std::uint64_t max_file_size, Workers& workers) {
  for (LoadedModel& part : parts) {
    if (tie_heads) tie_output_heads(part.model, workers);
  }
  LoadedModel& whole = parts.at(0);
  if (parts.size() > 1) {
    try {
      whole.model = merge_decoders(std::move(whole.model), std::move(parts[1].model));
    } catch (const Error& error) {
      rethrow_about(whole.path(), error);
    }
    whole.files.insert(whole.files.end(), parts[1].files.begin(), parts[1].files.end());
  }
  save_model(whole, output, max_file_size, TensorStorage::kAsNeeded, workers);
}

}  // namespace onnxq
