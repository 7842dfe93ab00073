#include "models/blocks/sentence_embedding.h"

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "checkpoint/unsupported.h"
#include "models/blocks/layers.h"
#include "platform/file.h"

namespace onnxq::models {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModulesName = "modules.json";
constexpr std::uint64_t kLargestList = 1 << 20;

struct Embedding {
  Value value;
  std::int64_t width = 0;
};

// "Dense" of "sentence_transformers.models.Dense".
std::string last_word(const std::string& path) { return path.substr(path.rfind('.') + 1); }

Value weights_of(const Value& mask) { return cast(unsqueeze(mask, {2}), ElementType::kFloat); }

// In the order in which they are joined.
std::vector<std::string> pooling_modes(const Config& config) {
  if (const auto named = config.find("pooling_mode"))
    return named->is_list() ? named->strings() : std::vector{named->string()};
  constexpr auto kFlags = std::to_array<std::pair<const char*, std::string_view>>({
      {"cls", "cls_token"},
      {"max", "max_tokens"},
      {"mean", "mean_tokens"},
      {"mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
      {"weightedmean", "weightedmean_tokens"},
      {"lasttoken", "lasttoken"},
  });
  std::vector<std::string> modes;
  for (const auto& [mode, flag] : kFlags) {
    if (config.flag(formatted("pooling_mode_{}", flag), flag == "mean_tokens")) modes.emplace_back(mode);
  }
  return modes;
}

// Absent for an unknown mode.
Value pooled(const std::string& mode, const Value& hidden, const Value& mask) {
  constexpr double kLowerThanAny = -1e9;
  const Value weights = weights_of(mask);
  if (mode == "cls" || mode == "lasttoken")
    return marked_step(hidden, cast(mask, ElementType::kBool), mode == "lasttoken");
  if (mode == "mean") return mean_of_tokens(hidden, mask);
  if (mode == "max")
    return reduce("ReduceMax", op("Where", {cast(weights, ElementType::kBool), hidden, number(kLowerThanAny)}), 1);
  if (mode == "weightedmean") return mean_of_tokens(hidden, mask * range(integer(1), size_of(mask, 1) + integer(1)));
  if (mode != "mean_sqrt_len_tokens") return {};
  return mean_of_tokens(hidden, mask) * op("Sqrt", {reduce("ReduceSum", weights, 1)});
}

Embedding pool(const Config& config, const Embedding& tokens, const Value& mask) {
  std::vector<Value> parts;
  for (const std::string& mode : pooling_modes(config)) {
    if (!parts.emplace_back(pooled(mode, tokens.value, mask))) config.refuse("pooling_mode");
  }
  if (parts.empty()) config.field().fail("names no way of pooling");
  return {parts.size() == 1 ? parts.front() : concat(parts, 1), tokens.width * std::ssize(parts)};
}

Embedding dense(const Request& request, const std::string& path, const Embedding& x) {
  const fs::path file = file_in(request.folder, path + "/config.json");
  const Config config = Config::read(file);
  config.require_flag("use_residual", false);
  config.require_text("module_input_name", "sentence_embedding");
  const std::string function = last_word(config.text("activation_function", "Tanh"));
  if (function != "Tanh" && function != "Identity") config.refuse("activation_function");
  if (!CheckpointTensors::are_in(file.parent_path()))
    throw Unsupported(formatted("{}: there is no {}", printable_path(file.parent_path()), kWeightsName));

  CheckpointTensors tensors(request.folder, path + "/");
  request.other_files->insert(request.other_files->end(), tensors.files().begin(), tensors.files().end());
  const std::int64_t out = config.field().at("out_features").integer(1, Config::kLargestSize);
  const auto take = [&](const std::string& name, const Dims& dims) {
    return viewed_as(tensors.take(name, dims), dims, "@" + path);  // Each module has the same names.
  };
  Value y = product(x.value, take("linear.weight", {out, x.width}), formatted("/{}/linear/MatMul", path));
  if (config.flag("bias", true)) y = y + constant(take("linear.bias", {out}));
  tensors.check_all_explained();
  return {function == "Tanh" ? tanh(y) : y, out};
}

}  // namespace

bool is_sentence_model(const fs::path& folder) { return fs::exists(folder / kModulesName); }

void add_features(Part& part, const Request& request, const Value& hidden, const Value& mask, std::int64_t width) {
  part.output("last_hidden_state", hidden, {kBatch, kSteps, width});
  if (!is_sentence_model(request.folder)) return;
  const fs::path file = file_in(request.folder, kModulesName);
  // The file is a list, and the parser takes objects.
  const JsonField list = JsonField::parse(formatted("{{\"modules\": {}}}", read_small_file(file, kLargestList)), file);
  Embedding sentence;
  for (const JsonField& entry : list.at("modules").elements()) {
    const Config module(entry);
    const std::string kind = last_word(module.text("type", ""));
    const std::string path = module.text("path", "");
    if (kind == "Pooling" && !sentence.value) {
      sentence = pool(Config::read(file_in(request.folder, path + "/config.json")), {hidden, width}, mask);
    } else if (kind == "Dense" && sentence.value) {
      sentence = dense(request, path, sentence);
    } else if (kind == "Normalize" && sentence.value) {
      sentence.value = normalized(sentence.value);
    } else if (kind != "Transformer" && kind != "Dropout") {
      module.refuse("type");
    }
  }
  if (sentence.value) part.output("sentence_embedding", sentence.value, {kBatch, sentence.width});
}

// Each weight is divided first, so that no sum can outgrow float16.
Value mean_of_tokens(const Value& hidden, const Value& mask) {
  const Value weights = weights_of(mask);
  return reduce("ReduceSum", hidden * (weights / op("Max", {reduce("ReduceSum", weights, 1, true), number(1)})), 1);
}

// In integers, which stay exact when the model computes in float16.
Value marked_step(const Value& hidden, const Value& marks, bool takes_last) {
  const Value steps = size_of(marks, 1);
  const Value step = op(
      "ArgMax", {cast(marks, ElementType::kInt32)},
      {int_attribute("axis", 1), int_attribute("keepdims", 0), int_attribute("select_last_index", takes_last ? 1 : 0)});
  return gather(op("Flatten", {hidden}, {int_attribute("axis", 2)}),
                range(integer(0), size_of(marks, 0)) * steps + step);
}

Value normalized(const Value& x) {
  constexpr double kShortest = 1e-12;
  return x / op("Max", {reduce("ReduceL2", x, -1, true), number(kShortest)});
}

}  // namespace onnxq::models
