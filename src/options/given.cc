#include "options/given.h"

#include <algorithm>

#include "base/error.h"
#include "options/table.h"
#include "options/words.h"

namespace onnxq {
namespace {

using Words = std::vector<std::string>;

std::string word_of(const Option& option, const OptionValue& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return *truth ? "true" : "false";
  if (const auto* number = std::get_if<std::int64_t>(&value)) return std::to_string(*number);
  const auto* word = std::get_if<std::string>(&value);
  if (word == nullptr) fail_usage(formatted("{} takes a single value", option.long_flag()));
  return word->empty() ? std::string(option.implied) : *word;
}

Words words_of(const Option& option, const OptionValue& value) {
  const auto* words = std::get_if<Words>(&value);
  return words != nullptr ? *words : Words{word_of(option, value)};
}

// As the option's member holds it.
OptionValue checked(const Option& option, const OptionValue& value) {
  const std::string_view flag = option.long_flag();
  switch (option.kind) {
    case Option::Kind::kSwitch:
    case Option::Kind::kBoolean:
      return parse_boolean(flag, word_of(option, value));
    case Option::Kind::kCount:
      return std::int64_t{parse_count(flag, word_of(option, value))};
    case Option::Kind::kSize:
      return static_cast<std::int64_t>(parse_size(flag, word_of(option, value)));
    case Option::Kind::kChoice:
      return static_cast<std::int64_t>(parse_choice(flag, word_of(option, value), option.choices));
    case Option::Kind::kPath:
      return parse_path(flag, word_of(option, value));
    case Option::Kind::kList:
      for (const std::string& word : words_of(option, value)) {
        if (word.find(',') == std::string::npos) continue;
        fail_usage(formatted("{} takes names, not {}", flag, quote(word)), "separate them with spaces, not commas");
      }
      break;
    case Option::Kind::kRepeated:
      break;
  }
  return words_of(option, value);
}

template <typename Options>
Options options_from(std::span<const GivenOption> given, Member<Options> Option::* member) {
  Options options;
  for (const GivenOption& one : given) {
    const auto option =
        std::ranges::find_if(all_options(), [&](const Option& row) { return row.name == one.name && row.*member; });
    if (option == all_options().end()) fail_usage(formatted("unknown option {}", quote(one.name)));
    ((*option).*member).set(options, checked(*option, one.value));
  }
  return options;
}

}  // namespace

QuantizeOptions quantize_options(std::span<const GivenOption> given) {
  QuantizeOptions options = options_from(given, &Option::quantize);
  // The struct cannot tell this method from the default, which compat changes.
  if (options.compat && options.method == Method::kSearch &&
      std::ranges::count(given, "method", &GivenOption::name) > 0) {
    fail_usage("--method search cannot be combined with --compat, which rounds as the Transformers.js script does");
  }
  return options;
}

OptimizeOptions optimize_options(std::span<const GivenOption> given) { return options_from(given, &Option::optimize); }

}  // namespace onnxq
