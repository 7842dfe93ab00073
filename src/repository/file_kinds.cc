#include "repository/file_kinds.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "base/error.h"
#include "graph/constants.h"
#include "options/modes.h"

namespace onnxq {
namespace {

constexpr std::string_view kSeparators = "._-";

bool matches_any(std::span<const std::string_view> patterns, std::string_view text) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) { return matches_glob(pattern, text); });
}

// Whether the first word of `words` is one that tools add to the name of a model that they have changed.
bool starts_with_tag(std::string_view words) {
  constexpr auto kTags = std::to_array<std::string_view>(
      {"int4", "int8",    "uint4", "uint8", "qint8", "quint8",    "q4", "q8", "fp8", "fp16",
       "f16",  "float16", "bf16",  "half",  "quant", "quantized", "o1", "o2", "o3",  "o4"});
  std::string word(words.substr(0, words.find_first_of(kSeparators)));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return std::ranges::count(kTags, word) > 0;
}

bool is_named_after(std::string_view stem, std::string_view original) {
  if (matches_glob("*?fp32", original) && kSeparators.find(original[original.size() - 5]) != std::string_view::npos) {
    original.remove_suffix(5);
  }
  return stem.size() > original.size() && stem.starts_with(original) &&
         kSeparators.find(stem[original.size()]) != std::string_view::npos &&
         starts_with_tag(stem.substr(original.size() + 1));
}

bool is_narrow(const Tensor& tensor) {
  const int bits = bit_width(tensor.type);
  return bits > 0 && bits <= 8 && tensor.type != ElementType::kBool;
}

// Older exporters store a causal mask as uint8, in a float model.
bool is_mask(const Tensor& tensor) {
  if (!tensor.bytes) return false;
  std::vector<std::byte> start(std::min<std::uint64_t>(tensor.bytes->size(), 1U << 16U));
  tensor.bytes->read(0, start);
  return std::ranges::all_of(start, [](std::byte value) { return value <= std::byte{1}; });
}

bool reads_narrow_weight(const Node& node, std::span<const TensorPtr> constants) {
  // Zero points have at most one axis.
  return is_quantized_operator(node) && std::ranges::any_of(node.inputs, [&](ValueId input) {
           const TensorPtr& tensor = constants[input];
           return tensor && is_narrow(*tensor) && (tensor->rank() > 1 || node.is_microsoft("MatMulBnb4"));
         });
}

}  // namespace

std::span<const Dtype> all_dtypes() {
  static const std::vector<Dtype> dtypes = [] {
    std::vector<Dtype> list;
    for (const ModeTraits& mode : all_modes()) list.push_back({mode.name, mode.suffix});
    list.insert(list.end(), {{"q1", "_q1"}, {"q1f16", "_q1f16"}});
    return list;
  }();
  return dtypes;
}

std::optional<Dtype> dtype_of(std::string_view stem) {
  for (const Dtype& dtype : all_dtypes()) {
    if (stem.ends_with(dtype.suffix)) return dtype;
  }
  return std::nullopt;
}

FileKind file_kind(std::string_view stem, std::span<const std::string> neighbours,
                   const std::function<ModelGraph()>& read) {
  if (dtype_of(stem)) return FileKind::kVariant;
  if (std::ranges::any_of(neighbours, [&](const std::string& other) { return is_named_after(stem, other); })) {
    return FileKind::kNamedAsCopy;
  }
  try {
    return has_quantized_weights(read()) ? FileKind::kHoldsIntegers : FileKind::kFloatModel;
  } catch (const Error&) {
    return FileKind::kFloatModel;
  }
}

bool is_quantized_operator(const Node& node) {
  // ONNX and ONNX Runtime name these operators in families.
  constexpr auto kPatterns =
      std::to_array<std::string_view>({"*uantize*", "*Integer*", "QLinear*", "QOrdered*", "QAttention", "QEmbedLayer*",
                                       "QGemm", "QMoE", "MatMulNBits*", "MatMulBnb4", "MatMulFpQ4"});
  return (node.is_standard() || node.domain == kMicrosoftDomain) && matches_any(kPatterns, node.op_type);
}

bool has_quantized_weights(const ModelGraph& model) {
  constexpr std::int64_t kSmallestWeight = 1024;
  bool has_narrow = false;
  double narrow = 0;
  double all = 0;
  for_each_tensor(model, [&](const std::string&, const Tensor& tensor) {
    has_narrow = has_narrow || is_narrow(tensor);
    all += static_cast<double>(tensor.elements());
    if (is_narrow(tensor) && tensor.elements() >= kSmallestWeight && !is_mask(tensor)) {
      narrow += static_cast<double>(tensor.elements());
    }
  });
  if (!has_narrow) return false;
  // Plain operators can unpack weights too. A palette or a vocabulary in a float model is a far smaller part of it.
  if (narrow * 10 > all) return true;

  const std::vector<TensorPtr> constants = find_constants(model);
  bool found = false;
  for_each_node(model.graph, [&](const Node& node) { found = found || reads_narrow_weight(node, constants); });
  return found;
}

}  // namespace onnxq
