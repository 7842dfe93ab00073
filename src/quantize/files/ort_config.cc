#include "quantize/files/ort_config.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <string_view>

#include "formats/json/json_field.h"
#include "platform/file.h"

namespace onnxq {
namespace {

constexpr std::uint64_t kLargestConfig = std::uint64_t{4} << 20;
constexpr auto kTypes = std::to_array<std::string_view>({"QInt8", "QUInt8"});
constexpr auto kKeys = std::to_array<std::string_view>(
    {"is_static", "format", "mode", "activations_dtype", "activations_symmetric", "weights_dtype", "weights_symmetric",
     "per_channel", "reduce_range", "nodes_to_quantize", "nodes_to_exclude", "operators_to_quantize",
     "qdq_add_pair_to_weight", "qdq_dedicated_pair", "qdq_op_type_per_channel_support_to_axis"});

bool flag(const JsonField& object, std::string_view key, bool otherwise = false) {
  const std::optional<JsonField> field = object.find(key);
  return field ? field->boolean() : otherwise;
}

bool is_signed(const JsonField& object, std::string_view key, bool otherwise) {
  const std::optional<JsonField> field = object.find(key);
  return field ? field->choice(kTypes) == 0 : otherwise;
}

std::set<std::string> names_in(const JsonField& object, std::string_view key) {
  const std::optional<JsonField> field = object.find(key);
  const std::vector<std::string> names = field ? field->strings() : std::vector<std::string>();
  return {names.begin(), names.end()};
}

// Optimum spells its default out, as a list that differs from one onnxruntime to the next.
bool lists_all(const std::set<std::string>& op_types, bool is_static) {
  const auto has = [&](const char* op_type) { return op_types.contains(op_type); };
  return std::ranges::all_of(std::array{"Conv", "MatMul", "Gather", "Transpose"}, has) &&
         (is_static || std::ranges::all_of(std::array{"Attention", "LSTM", "EmbedLayerNormalization"}, has));
}

OrtConfig read_quantization(const JsonField& object) {
  object.allow_keys(kKeys);
  OrtConfig ort;
  const bool signed_weights = is_signed(object, "weights_dtype", true);
  ort.config.sections.push_back({Mode::kQ8,
                                 {.per_channel = flag(object, "per_channel"),
                                  .reduce_range = flag(object, "reduce_range"),
                                  .weight_type = signed_weights ? WeightType::kQInt8 : WeightType::kQUInt8},
                                 {}});
  ort.is_static = flag(object, "is_static");
  ort.signed_activations = ort.is_static && is_signed(object, "activations_dtype", false);
  ort.symmetric_activations = ort.is_static && flag(object, "activations_symmetric");
  if (ort.signed_activations && !signed_weights)
    object.fail("has QInt8 activations and QUInt8 weights, for which onnxruntime has no kernels", "use QInt8 weights");
  ort.nodes = {names_in(object, "operators_to_quantize"), names_in(object, "nodes_to_quantize"),
               names_in(object, "nodes_to_exclude")};
  if (lists_all(ort.nodes.op_types, ort.is_static)) ort.nodes.op_types.clear();

  if (const auto symmetric = object.find("weights_symmetric"); symmetric && symmetric->boolean() != signed_weights)
    ort.warnings.push_back(symmetric->message("is not obeyed: int8 weights are symmetric, and uint8 weights are not"));
  for (const std::string_view key : {"qdq_add_pair_to_weight", "qdq_dedicated_pair"}) {
    if (ort.is_static && flag(object, key))
      ort.warnings.push_back(
          object.at(key).message("is not obeyed: weights are stored rounded, and readers share pairs"));
  }
  return ort;
}

// onnxruntime turns a Gemm called NAME into a MatMul called NAME_MatMul before it chooses.
void add_gemms(std::set<std::string>& names) {
  constexpr std::string_view kSuffix = "_MatMul";
  for (const std::string& name : std::vector(names.begin(), names.end())) {
    if (name.ends_with(kSuffix)) names.insert(name.substr(0, name.size() - kSuffix.size()));
  }
}

}  // namespace

void OrtConfig::apply(Settings& settings) const {
  if (settings.static_settings) {
    settings.static_settings->signed_activations = signed_activations;
    settings.static_settings->symmetric_activations = symmetric_activations;
  }
  if (!narrows_nodes()) return;
  settings.nodes = nodes;
  settings.optimize = false;  // Fusing would rename the nodes, and change their operators.
  if (settings.compat) return;
  if (nodes.op_types.contains("MatMul")) settings.nodes.op_types.insert("Gemm");
  add_gemms(settings.nodes.names);
  add_gemms(settings.nodes.excluded_names);
}

std::optional<OrtConfig> read_ort_config(const std::filesystem::path& file) {
  const JsonField root = JsonField::parse(read_small_file(file, kLargestConfig), file);
  const std::optional<JsonField> quantization = root.find("quantization");
  const std::optional<JsonField> optimization = root.find("optimization");
  if (root.has("model_type") || (!quantization && !optimization)) return std::nullopt;
  if (quantization && !quantization->members().empty()) return read_quantization(*quantization);
  if (!optimization || !flag(*optimization, "fp16"))
    root.fail("is Optimum's record of a model that it did not quantize", "use `onnxq optimize`, or leave out --config");
  OrtConfig ort;
  ort.config.sections.push_back({Mode::kFp16, {}, {}});
  return ort;
}

}  // namespace onnxq
