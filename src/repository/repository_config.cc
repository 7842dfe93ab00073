#include "repository/repository_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/json/json_field.h"

namespace onnxq {
namespace {

constexpr const char* kSectionKey = "transformers.js_config";
constexpr const char* kCountKey = "use_external_data_format";

// Looks the file up as Transformers.js does: by its full name, then by its model's.
bool gives(const Json& setting, const DataFileCount& wanted) {
  const Json found = setting.is_object() ? setting.value(wanted.file, setting.value(wanted.model, Json())) : setting;
  if (found.is_null() || found.is_structured()) return wanted.count == 0;
  if (found.is_boolean()) return wanted.count == (found.get<bool>() ? 1 : 0);
  return found == wanted.count || found == std::to_string(wanted.count);
}

// Returns whether `section` changed.
bool record(Json& section, std::span<const DataFileCount> counts, std::span<const std::string> models) {
  const Json before = section.value(kCountKey, Json());
  if (std::ranges::all_of(counts, [&](const DataFileCount& count) { return gives(before, count); })) return false;

  Json& map = section[kCountKey] = before.is_object() ? before : Json::object();
  if (!before.is_object() && !gives(before, {})) {
    for (const std::string& model : models) map[model] = before;
  }
  for (const DataFileCount& count : counts) {
    if (!gives(map, count)) map[count.file] = count.count;
  }
  return true;
}

}  // namespace

std::optional<std::string> record_data_files(std::string_view bytes, const std::filesystem::path& file,
                                             std::span<const DataFileCount> counts,
                                             std::span<const std::string> models) {
  Json root = parse_json_object(bytes, file, JsonNumbers::kAsSpelled);
  Json& section = root[kSectionKey];
  if (section.is_null()) section = Json::object();
  if (!section.is_object()) JsonField(root, file).at(kSectionKey).fail_wanting("an object");

  bool changed = record(section, counts, models);
  // A device's own setting hides the section's.
  if (const auto devices = section.find("device_config"); devices != section.end()) {
    for (Json& device : *devices) {
      if (device.contains(kCountKey)) changed = record(device, counts, models) || changed;
    }
  }
  if (!changed) return std::nullopt;
  return json_text(root, 2, /*ascii_only=*/false) + '\n';
}

}  // namespace onnxq
