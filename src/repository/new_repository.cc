#include "repository/new_repository.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "checkpoint/tensors.h"
#include "formats/json/json.h"
#include "platform/file.h"
#include "repository/inputs.h"
#include "repository/tokenizer_defaults.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t kLargestText = std::uint64_t{1} << 28;

constexpr std::uint64_t kLargestJoined = 8'000'000;

constexpr auto kVocabularies =
    std::to_array<std::string_view>({"merges.txt", "sentencepiece.bpe.model", "source.spm", "spiece.model",
                                     "target.spm", "tokenizer.model", "vocab.json", "vocab.txt"});
constexpr auto kOthers = std::to_array<std::string_view>(
    {"added_tokens.json", "chat_template.jinja", "chat_template.json", "config.json",
     "config_sentence_transformers.json", "generation_config.json", "modules.json", "normalizer.json",
     "preprocessor_config.json", "processor_config.json", "sentence_bert_config.json", "special_tokens_map.json",
     "tokenizer.json", "tokenizer_config.json", "video_preprocessor_config.json"});
constexpr std::string_view kTemplates = "additional_chat_templates";

std::string read_text(const fs::path& root, const std::string& name) {
  return read_small_file(file_in(root, name), kLargestText);
}

Json read_object(const fs::path& root, const std::string& name) {
  if (!fs::exists(root / name)) return Json::object();
  return parse_json_object(read_text(root, name), root / name, JsonNumbers::kAsSpelled);
}

std::string text_of(const Json& value) { return json_text(value, 2, /*ascii_only=*/false) + '\n'; }

void embed_chat_templates(const fs::path& root, Json& config) {
  if (!fs::exists(root / "chat_template.jinja")) return;
  const auto read_template = [&](const std::string& name) {
    std::string text = read_text(root, name);
    for (std::size_t end = text.find("\r\n"); end != std::string::npos; end = text.find("\r\n", end))
      text.erase(end, 1);
    return text;
  };
  Json named = Json::array({{{"name", "default"}, {"template", read_template("chat_template.jinja")}}});
  for (const std::string& name : stems_in(root / kTemplates, ".jinja"))
    named.push_back({{"name", name}, {"template", read_template(formatted("{}/{}.jinja", kTemplates, name))}});
  config["chat_template"] = named.size() > 1 ? named : named.front().at("template");
}

void complete_tokenizer_config(const fs::path& root, FileTexts& files) {
  const Json before = read_object(root, "tokenizer_config.json");
  Json config = before;
  embed_chat_templates(root, config);
  if (fs::exists(root / "tokenizer.json") || lacks_tokenizer_json(root)) {
    const Json type = read_object(root, "config.json").value("model_type", Json());
    add_tokenizer_defaults(config, read_object(root, "special_tokens_map.json"),
                           type.is_string() ? type.get<std::string>() : "");
  }
  if (config != before) files["tokenizer_config.json"] = text_of(config);
}

// transformers 5 saves these settings inside the processor's.
void extract_preprocessor(const fs::path& root, FileTexts& files) {
  if (fs::exists(root / "preprocessor_config.json")) return;
  const Json processor = read_object(root, "processor_config.json");
  for (const char* key : {"image_processor", "feature_extractor"}) {
    Json inner = processor.value(key, Json());
    if (!inner.is_object()) continue;
    if (processor.contains("processor_class")) inner["processor_class"] = processor.at("processor_class");
    files["preprocessor_config.json"] = text_of(inner);
  }
}

// Older checkpoints leave the class to transformers, which goes by the type of the model. Transformers.js does not.
void name_image_processor(const fs::path& root, FileTexts& files) {
  static const Json kClasses = {{"clip", "CLIPImageProcessor"},
                                {"dinov2", "BitImageProcessor"},
                                {"siglip", "SiglipImageProcessor"},
                                {"vit", "ViTImageProcessor"}};
  Json settings = read_object(root, "preprocessor_config.json");
  if (settings.empty() || settings.contains("image_processor_type") || settings.contains("feature_extractor_type"))
    return;
  const Json config = read_object(root, "config.json");
  const Json encoder = config.value("encoder", Json());
  const Json type = (encoder.is_object() ? encoder : config).value("model_type", Json());
  if (!type.is_string() || !kClasses.contains(type.get<std::string>())) return;
  settings["image_processor_type"] = kClasses.at(type.get<std::string>());
  files["preprocessor_config.json"] = text_of(settings);
}

// Transformers.js 2 reads "a b", and fails on the newer ["a", "b"].
void join_merges(const fs::path& root, FileTexts& files) {
  Json tokenizer = read_object(root, "tokenizer.json");
  const Json::json_pointer place("/model/merges");
  if (!tokenizer.contains(place) || !tokenizer[place].is_array() || tokenizer[place].empty()) return;
  const auto is_word = [](const Json& token) {
    return token.is_string() && token.get_ref<const std::string&>().find(' ') == std::string::npos;
  };
  for (Json& merge : tokenizer[place]) {
    if (!merge.is_array() || merge.size() != 2 || !is_word(merge[0]) || !is_word(merge[1])) return;
    merge = merge[0].get<std::string>() + ' ' + merge[1].get<std::string>();
  }
  files["tokenizer.json"] = json_text(tokenizer, 0, /*ascii_only=*/false);
}

}  // namespace

void check_holds_no_model(const fs::path& folder) {
  if (fs::exists(folder) && !fs::is_directory(folder))
    fail_input(formatted("{} is a file", printable_path(folder)), "give a folder after -o");
  std::vector<std::string> names = find_companions(folder);
  if (fs::exists(fs::symlink_status(folder / "onnx"))) names.insert(names.begin(), "onnx");
  if (names.empty()) return;
  fail_input(formatted("{} already holds a model ({} is there)", printable_path(folder), printable(names.front())),
             "choose another folder or delete this one; to add modes to it, use `onnxq quantize`");
}

bool is_companion(std::string_view name) {
  const auto depth = std::ranges::count(name, '/');
  if (depth == 0) return std::ranges::count(kVocabularies, name) + std::ranges::count(kOthers, name) > 0;
  if (depth > 1) return false;
  // sentence-transformers numbers the folders of its modules, as in 2_Dense.
  if (name.front() >= '0' && name.front() <= '9' && matches_glob("*_*/*", name))
    return name.ends_with("/config.json") || name.ends_with("/model.safetensors") ||
           name.ends_with("/pytorch_model.bin");
  return matches_glob("voices/*.bin", name) || (name.starts_with(kTemplates) && name.ends_with(".jinja"));
}

std::vector<std::string> find_companions(const fs::path& root) {
  std::vector<std::string> names = stems_in(root, "");
  for (const std::string& folder : folders_in(root)) {
    const bool may_hold_some = is_companion(folder + "/config.json") || folder == "voices" || folder == kTemplates;
    for (const std::string& name : may_hold_some ? stems_in(root / folder, "") : std::vector<std::string>())
      names.push_back(formatted("{}/{}", folder, name));
  }
  std::erase_if(names, [](const std::string& name) { return !is_companion(name); });
  std::ranges::sort(names);
  return names;
}

bool lacks_tokenizer_json(const fs::path& root) {
  return !fs::exists(root / "tokenizer.json") &&
         std::ranges::any_of(kVocabularies, [&](std::string_view name) { return fs::exists(root / name); });
}

FileTexts adapted_companions(const fs::path& root, bool joins_any_merges) {
  FileTexts files;
  complete_tokenizer_config(root, files);
  extract_preprocessor(root, files);
  name_image_processor(root, files);
  if (std::error_code absent; joins_any_merges || fs::file_size(root / "tokenizer.json", absent) <= kLargestJoined)
    join_merges(root, files);
  return files;
}

}  // namespace onnxq
