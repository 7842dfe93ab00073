#include "repository/repository_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/json/json_field.h"
#include "repository/file_kinds.h"

namespace onnxq {
namespace {

constexpr const char* kSectionKey = "transformers.js_config";
constexpr const char* kCountKey = "use_external_data_format";
constexpr const char* kCacheKey = "kv_cache_dtype";
constexpr const char* kDefaultKey = "dtype";

// Looks the file up as Transformers.js does: by its full name, then by its model's.
bool gives_count(const Json& setting, const NewFile& file) {
  const Json found =
      setting.is_object() ? setting.value(file.stem + ".onnx", setting.value(file.model, Json())) : setting;
  if (found.is_null() || found.is_structured()) return file.data_files == 0;
  if (found.is_boolean()) return file.data_files == (found.get<bool>() ? 1 : 0);
  return found == file.data_files || found == std::to_string(file.data_files);
}

// Each of these three corrects one key of the section or of a device's part of it.

void correct_counts(Json& scope, const FolderFacts& facts) {
  const Json before = scope.value(kCountKey, Json());
  if (std::ranges::all_of(facts.new_files, [&](const NewFile& file) { return gives_count(before, file); })) return;

  Json& map = scope[kCountKey] = before.is_object() ? before : Json::object();
  if (!before.is_object() && !gives_count(before, {})) {
    for (const std::string& stem : facts.stems) {
      if (!dtype_of(stem)) map[stem] = before;
    }
    for (const NewFile& file : facts.new_files) map[file.model] = before;
  }
  for (const NewFile& file : facts.new_files) {
    if (!gives_count(map, file)) map[file.stem + ".onnx"] = file.data_files;
  }
}

bool has_dtype(const FolderFacts& facts, const Dtype& dtype) {
  return std::ranges::any_of(facts.stems, [&](const std::string& stem) { return stem.ends_with(dtype.suffix); });
}

void correct_cache(Json& scope, const FolderFacts& facts) {
  if (!is_float_or_half(facts.cache)) return;
  const Json usual = "float32";
  const Json of_float = element_name(facts.cache);
  std::vector<std::string> dtypes = {"fp32"};
  for (const NewFile& file : facts.new_files) dtypes.push_back(file.dtype);
  const auto actual = [&](const std::string& dtype) {
    const auto is_half = [&](const NewFile& file) { return file.dtype == dtype && file.has_half_cache; };
    return std::ranges::any_of(facts.new_files, is_half) ? Json("float16") : of_float;
  };

  const Json before = scope.value(kCacheKey, Json());
  const auto is_right = [&](const std::string& dtype) {
    const Json said = before.is_object() ? before.value(dtype, Json()) : before;
    return (said.is_null() ? usual : said) == actual(dtype);
  };
  if (std::ranges::all_of(dtypes, is_right)) return;

  Json& map = scope[kCacheKey] = before.is_object() ? before : Json::object();
  for (const Dtype& dtype : all_dtypes()) {
    if (before.is_string() && before != usual && has_dtype(facts, dtype)) map[std::string(dtype.name)] = before;
  }
  for (const std::string& dtype : dtypes) {
    if (actual(dtype) == usual) {
      map.erase(dtype);
    } else {
      map[dtype] = actual(dtype);
    }
  }
}

void correct_default(Json& scope, const FolderFacts& facts, std::vector<std::string>& dropped) {
  const auto drops = [&](const Json& name, const std::string& model) {
    for (const Dtype& dtype : all_dtypes()) {
      if (name != std::string(dtype.name)) continue;
      const std::string stem = model + std::string(dtype.suffix);
      if (model.empty() ? has_dtype(facts, dtype) : std::ranges::count(facts.stems, stem) > 0) return false;
      if (std::ranges::count(dropped, dtype.name) == 0) dropped.emplace_back(dtype.name);
      return true;
    }
    return false;
  };
  const Json before = scope.value(kDefaultKey, Json());
  if (drops(before, {})) scope.erase(kDefaultKey);
  if (!before.is_object()) return;
  for (const auto& entry : before.items()) {
    if (drops(entry.value(), entry.key())) scope[kDefaultKey].erase(entry.key());
  }
}

// A device's own setting hides the section's, even if it is an empty map. So `section` must be corrected first.
void correct_scope(Json& scope, const Json& section, const FolderFacts& facts, CorrectedConfig& corrected) {
  const bool is_device = &scope != &section;
  const Json before = scope;
  if (!is_device || scope.contains(kCountKey)) correct_counts(scope, facts);
  if (!is_device || scope.contains(kCacheKey)) correct_cache(scope, facts);
  if (facts.is_complete) correct_default(scope, facts, corrected.dropped_dtypes);
  for (const char* key : {kCountKey, kCacheKey, kDefaultKey}) {
    const Json after = scope.value(key, Json());
    if (after == before.value(key, Json())) continue;
    if (std::ranges::count(corrected.keys, key) == 0) corrected.keys.emplace_back(key);
    if (after.empty() && !(is_device && section.contains(key))) scope.erase(key);
  }
}

}  // namespace

ElementType cache_type(const ModelGraph& model) {
  for (const ValueInfo& input : model.graph.inputs) {
    // The name is how Transformers.js tells them.
    if (input.type && model.values.name(input.value).starts_with("past_key_values")) return input.type->element;
  }
  return ElementType::kUndefined;
}

std::optional<CorrectedConfig> correct_config(std::string_view bytes, const std::filesystem::path& file,
                                              const FolderFacts& facts) {
  Json root = parse_json_object(bytes, file, JsonNumbers::kAsSpelled);
  Json& section = root[kSectionKey];
  if (section.is_null()) section = Json::object();
  if (!section.is_object()) JsonField(root, file).at(kSectionKey).fail_wanting("an object");

  CorrectedConfig corrected;
  correct_scope(section, section, facts, corrected);
  if (const auto devices = section.find("device_config"); devices != section.end()) {
    for (Json& device : *devices) {
      if (device.is_object()) correct_scope(device, section, facts, corrected);
    }
  }
  if (corrected.keys.empty()) return std::nullopt;
  if (section.empty()) root.erase(kSectionKey);
  corrected.text = json_text(root, 2, /*ascii_only=*/false) + '\n';
  return corrected;
}

}  // namespace onnxq
