#include "quantize/scheme.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <vector>

#include "base/choices.h"
#include "base/error.h"

namespace onnxq {
namespace {

// Indexed by Scheme::Storage.
constexpr auto kStorages =
    std::to_array<std::string_view>({"float", "fp16", "int8", "uint8", "q4", "q2", "nf4", "fp4", "q8"});

enum Family : std::uint8_t { kPlain = 0, kEightBit = 1, kBlocks = 2, kBnb4 = 4 };

struct Option {
  std::string_view name;
  bool Scheme::* flag;
  unsigned families;
};

constexpr auto kOptions = std::to_array<Option>({
    {"per-tensor", &Scheme::per_tensor, kEightBit},
    {"reduce-range", &Scheme::reduce_range, kEightBit},
    {"row-scales", &Scheme::row_scales, kEightBit},
    {"static", &Scheme::is_static, kEightBit},
    {"symmetric", &Scheme::symmetric, kBlocks},
    {"gptq", &Scheme::gptq, kBlocks},
    {"rtn", &Scheme::rtn, kBlocks},
    {"smooth", &Scheme::balanced, kEightBit | kBlocks | kBnb4},
    {"weight-only", &Scheme::weight_only, kEightBit | kBlocks | kBnb4},
});

constexpr std::string_view kRefine = "refine";
constexpr std::array kBlockSizes = {16, 32, 64, 128, 256};

unsigned family_of(const Scheme& scheme) {
  if (scheme.is_eight_bit()) return kEightBit;
  if (scheme.is_blocks()) return kBlocks;
  return scheme.is_bnb4() ? kBnb4 : kPlain;
}

bool has_blocks(const Scheme& scheme) { return scheme.is_blocks() || scheme.is_bnb4(); }

[[noreturn]] void fail_unknown(std::string_view text, std::string_view word, std::span<const std::string_view> known) {
  std::string hint = known.empty() ? "this storage takes no options" : "what can stand there:";
  for (const std::string_view name : known) hint += formatted(" {}", name);
  if (const std::string_view nearest = nearest_word(word, known); !nearest.empty()) {
    hint = formatted("did you mean {}? {}", nearest, hint);
  }
  fail_usage(formatted("scheme {} has the unknown word {}", quote(text), quote(word)), hint);
}

// 0 if the word is no such option.
std::int64_t refined_channels(std::string_view word) {
  const std::size_t equals = word.find('=');
  if (!is_choice(word.substr(0, equals), kRefine)) return 0;
  if (equals == std::string_view::npos) return Scheme::kAllChannels;
  std::int64_t count = 0;
  const char* end = std::to_address(word.end());
  return std::from_chars(std::to_address(word.begin()) + equals + 1, end, count).ptr == end ? count : 0;
}

void apply_option(Scheme& scheme, std::string_view word, std::string_view text) {
  std::vector<std::string_view> known;
  for (const Option& option : kOptions) {
    if ((option.families & family_of(scheme)) == 0) continue;
    if (is_choice(word, option.name)) {
      scheme.*option.flag = true;
      return;
    }
    known.push_back(option.name);
  }
  if (has_blocks(scheme)) {
    for (const int size : kBlockSizes) {
      if (!is_choice(word, formatted("block={}", size))) continue;
      scheme.block_size = size;
      return;
    }
    known.emplace_back("block=16|32|64|128|256");
  }
  if (scheme.is_blocks()) {
    scheme.refined = refined_channels(word);
    if (scheme.refined > 0) return;
    known.insert(known.end(), {kRefine, "refine=CHANNELS"});
  }
  fail_unknown(text, word, known);
}

}  // namespace

Scheme parse_scheme(std::string_view text) {
  std::size_t comma = text.find(',');
  const std::optional<std::size_t> storage = find_choice(text.substr(0, comma), kStorages);
  if (!storage) fail_unknown(text, text.substr(0, comma), kStorages);

  Scheme scheme;
  scheme.storage = static_cast<Scheme::Storage>(*storage);
  if (scheme.is_bnb4()) scheme.block_size = 64;
  while (comma != std::string_view::npos) {
    const std::size_t start = comma + 1;
    comma = text.find(',', start);
    apply_option(scheme, text.substr(start, comma - start), text);
  }
  return scheme;
}

std::string scheme_text(const Scheme& scheme) {
  std::string text(kStorages[static_cast<std::size_t>(scheme.storage)]);
  if (has_blocks(scheme)) text += formatted(",block={}", scheme.block_size);
  for (const Option& option : kOptions) {
    if ((option.families & family_of(scheme)) != 0 && scheme.*option.flag) text += formatted(",{}", option.name);
  }
  if (scheme.is_blocks() && scheme.refined > 0) {
    text += formatted(",{}", kRefine);
    if (scheme.refined != Scheme::kAllChannels) text += formatted("={}", scheme.refined);
  }
  return text;
}

}  // namespace onnxq
