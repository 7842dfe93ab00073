#include "repository/repository_config.h"

#include <algorithm>

#include "formats/json/json_field.h"

namespace onnxq {
namespace {

constexpr std::string_view kSectionKey = "transformers.js_config";
constexpr std::string_view kCountKey = "use_external_data_format";

// Looks the file up as Transformers.js does: by its full name, then by its model's.
bool gives(const Json& setting, const DataFileCount& wanted) {
  const Json* found = &setting;
  if (setting.type == Json::Type::kObject) {
    found = setting.find(wanted.file);
    if (found == nullptr) found = setting.find(wanted.model);
  }
  if (found == nullptr || found->text == "null" || found->text == "false") return wanted.count == 0;
  return found->text == "true" ? wanted.count == 1 : found->text == std::to_string(wanted.count);
}

// Returns whether `section` changed.
bool record(Json& section, std::span<const DataFileCount> counts, std::span<const std::string> models) {
  const Json* found = section.find(kCountKey);
  const Json before = found != nullptr ? *found : Json();
  if (std::ranges::all_of(counts, [&](const DataFileCount& count) { return gives(before, count); })) return false;

  Json& map = section.set(kCountKey, before.type == Json::Type::kObject ? before : Json::object());
  if (before.type != Json::Type::kObject && !gives(before, {})) {
    for (const std::string& model : models) map.set(model, before);
  }
  for (const DataFileCount& count : counts) {
    if (!gives(map, count)) map.set(count.file, count.count);
  }
  return true;
}

}  // namespace

std::optional<std::string> record_data_files(std::string_view bytes, const std::filesystem::path& file,
                                             std::span<const DataFileCount> counts,
                                             std::span<const std::string> models) {
  Json root = parse_json_object(bytes, file);
  if (!JsonField(root, file).find(kSectionKey)) root.set(kSectionKey, Json::object());
  Json& section = *root.find(kSectionKey);
  if (section.type != Json::Type::kObject) JsonField(root, file).at(kSectionKey).fail_wanting("an object");

  bool changed = record(section, counts, models);
  // A device's own setting hides the section's.
  if (Json* devices = section.find("device_config")) {
    for (Json& device : devices->items) {
      if (device.find(kCountKey) != nullptr) changed = record(device, counts, models) || changed;
    }
  }
  if (!changed) return std::nullopt;
  return json_text(root, 2, /*ascii_only=*/false) + '\n';
}

}  // namespace onnxq
