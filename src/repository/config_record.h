// The quantize_config.json that a run leaves: true of what it wrote, and still true of what earlier runs wrote.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "options/settings.h"
#include "quantize/files/quantize_config.h"

namespace onnxq {

inline constexpr std::string_view kSpareConfigFileName = "quantize_config.onnxq.json";

// The folder's quantize_config.json. GPTQ and AWQ use that name too: beside theirs, the spare name, with a warning.
std::filesystem::path record_path(const std::filesystem::path& folder, std::vector<std::string>& warnings);

// The config at that path, or an empty one.
QuantizeConfig read_earlier_record(const std::filesystem::path& file);

struct WrittenModel {
  std::string name;
  std::vector<std::string> op_types;
  std::vector<Settings> variants;
};

// The names of the models that the output folder already holds in a mode.
using ListEarlierModels = std::function<std::vector<std::string>(Mode)>;

// Merges this run into `earlier`, the folder's present config. The result has the layout of `given` where that layout
// loses none of the earlier entries and says nothing false; else it is nested by mode.
QuantizeConfig record_run(std::span<const WrittenModel> written, const QuantizeConfig& given,
                          const QuantizeConfig& earlier, const ListEarlierModels& list_earlier);

}  // namespace onnxq
