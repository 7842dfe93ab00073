#include "repository/tokenizer_defaults.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>

namespace onnxq {
namespace {

constexpr auto kKeys = std::to_array<const char*>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});
using Tokens = std::array<std::string_view, kKeys.size()>;

constexpr Tokens kBert = {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
constexpr Tokens kRoberta = {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
constexpr Tokens kGpt2 = {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"};

struct Family {
  std::string_view model_type;
  std::string_view tokenizer;
  Tokens tokens;
};

constexpr auto kFamilies = std::to_array<Family>({
    {"bart", "BartTokenizer", kRoberta},
    {"bert", "BertTokenizer", kBert},
    {"distilbert", "DistilBertTokenizer", kBert},
    {"gpt2", "GPT2Tokenizer", kGpt2},
    {"gpt_neox", "GPTNeoXTokenizer", kGpt2},
    {"mpnet", "MPNetTokenizer", {"<s>", "</s>", "[UNK]", "</s>", "<pad>", "<s>", "<mask>"}},
    {"roberta", "RobertaTokenizer", kRoberta},
    {"t5", "T5Tokenizer", {"", "</s>", "<unk>", "", "<pad>"}},
    {"xlm-roberta", "XLMRobertaTokenizer", kRoberta},
});

}  // namespace

void add_tokenizer_defaults(Json& config, const Json& tokens, std::string_view model_type) {
  for (const char* key : kKeys) {
    Json token = tokens.value(key, Json());
    if (token.is_object()) token = token.value("content", Json());
    if (token.is_string() && !config.contains(key)) config[key] = token;
  }
  const Json named = config.value("tokenizer_class", Json());
  const auto family = std::ranges::find_if(kFamilies, [&](const Family& one) {
    return named.is_string() ? named.get<std::string>().starts_with(one.tokenizer) : one.model_type == model_type;
  });
  if (family == kFamilies.end()) return;
  if (!named.is_string()) config["tokenizer_class"] = family->tokenizer;
  for (std::size_t index = 0; index < kKeys.size(); ++index) {
    if (!family->tokens.at(index).empty() && !config.contains(kKeys.at(index)))
      config[kKeys.at(index)] = family->tokens.at(index);
  }
}

}  // namespace onnxq
