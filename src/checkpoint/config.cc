#include "checkpoint/config.h"

#include <utility>

#include "base/error.h"
#include "checkpoint/unsupported.h"
#include "platform/file.h"

namespace onnxq {
namespace {

constexpr std::int64_t kMostLayers = 512;
constexpr double kSmallestNumber = 1e-30;
constexpr double kLargestNumber = 1e30;

}  // namespace

Config::Config(JsonField root) : field_(std::move(root)), implied_(std::make_shared<std::vector<ImpliedSize>>()) {}

Config Config::read(const std::filesystem::path& file) {
  return Config(JsonField::parse(read_small_file(file, kLargestFile), file));
}

Config Config::section(std::string_view key) const {
  Config inner = *this;
  const std::optional<JsonField> found = find(key);
  inner.field_ = found ? *found : JsonField::parse("{}", "config.json");
  inner.path_.emplace_back(key);
  return inner;
}

std::int64_t Config::size(std::string_view key, std::int64_t fallback, std::int64_t most) const {
  if (const auto found = find(key)) return found->integer(1, most);
  if (fallback < 1 || fallback > most) field_.fail(formatted("lacks the key {}", quote(key)));
  implied_->emplace_back(ImpliedSize{path_, fallback}).path.emplace_back(key);
  return fallback;
}

std::int64_t Config::layers(std::string_view key, std::int64_t fallback) const {
  return size(key, fallback, kMostLayers);
}

std::int64_t Config::divisor(std::string_view key, std::int64_t fallback, std::int64_t whole) const {
  const std::int64_t parts = size(key, fallback);
  if (whole % parts != 0) field_.fail(formatted("gives {} as {}, which does not divide {}", quote(key), parts, whole));
  return parts;
}

std::int64_t Config::index(std::string_view key, std::int64_t fallback) const {
  const auto found = find(key);
  return found ? found->integer(0, kLargestSize) : fallback;
}

double Config::number(std::string_view key, double fallback) const {
  const auto found = find(key);
  return found ? found->number(kSmallestNumber, kLargestNumber) : fallback;
}

std::int64_t Config::size_or_none(std::string_view key, std::int64_t fallback) const {
  if (!field_.has(key)) return fallback;
  return find(key) ? size(key, fallback) : 0;
}

double Config::number_or_none(std::string_view key, double fallback) const {
  return number(key, field_.has(key) ? 0 : fallback);
}

bool Config::flag(std::string_view key, bool fallback) const {
  const auto found = find(key);
  return found ? found->boolean() : fallback;
}

std::string Config::text(std::string_view key, std::string_view fallback) const {
  const auto found = find(key);
  return found ? found->string() : std::string(fallback);
}

std::int64_t Config::labels(std::int64_t fallback) const {
  if (const auto names = find("id2label")) return std::ssize(names->members());
  return index("num_labels", fallback);
}

std::vector<bool> Config::sliding_layers(std::int64_t count) const {
  const auto types = find("layer_types");
  if (!types) return {};
  std::vector<bool> sliding;
  for (const std::string& type : types->strings()) {
    if (type != "sliding_attention" && type != "full_attention") refuse("layer_types");
    sliding.push_back(type == "sliding_attention");
  }
  if (std::ssize(sliding) != count) types->fail(formatted("lists {} layers, not {}", sliding.size(), count));
  return sliding;
}

void Config::refuse(std::string_view key) const {
  const auto found = find(key);
  if (!found) throw Unsupported(field_.message(formatted("lacks {}, without which onnxq cannot build it", quote(key))));
  throw Unsupported(found->message(formatted("is {}, which onnxq does not build", found->described())));
}

void Config::require_flag(std::string_view key, bool value) const {
  if (flag(key, value) != value) refuse(key);
}

void Config::require_text(std::string_view key, std::string_view value) const {
  if (text(key, value) != value) refuse(key);
}

void Config::require_none(std::string_view key) const {
  const auto found = find(key);
  if (found && !(found->is_object() && found->members().empty())) refuse(key);
}

}  // namespace onnxq
