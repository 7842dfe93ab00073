// What every row of the table must keep to, so that a new one needs no test of its plumbing.
#include "options/table.h"

#include "options/given.h"
#include "quantize/files/quantize_config.h"
#include "quantize/files/recipe.h"
#include "run/resolve.h"
#include "testing.h"

namespace onnxq {
namespace {

// As a host would give it: a value that is not the default of the option's setting.
OptionValue unusual(const Option& option) {
  const OptionValue usual = option.setting.get(Settings());
  if (const auto* truth = std::get_if<bool>(&usual)) return !*truth;
  if (option.kind == Option::Kind::kChoice) return std::string(option.choices.back());
  if (option.kind == Option::Kind::kList) return std::vector<std::string>{"Word"};
  std::int64_t count = 0;
  while (!option.allows(count) || usual == OptionValue(count)) ++count;
  return count;
}

Mode mode_for(const Option& option) {
  for (const Mode mode : {Mode::kQ8, Mode::kQ4}) {
    if (option.acts_on == nullptr || option.acts_on(mode)) return mode;
  }
  return Mode::kBnb4;
}

TEST(OptionTable, EverySettingGetsFromAHostToAVariantAndThroughItsFiles) {
  for (const Option& option : all_options()) {
    if (!option.setting) continue;
    SCOPED_TRACE(option.name);
    QuantizeOptions options = quantize_options(std::vector<GivenOption>{{std::string(option.name), unusual(option)}});
    if (option.name == "q8_blocks") options.target = Target::kOrt;  // The default one cannot load them.
    EXPECT_TRUE(changes_settings(options));
    const Settings settings = Resolver(options).settings("m", mode_for(option), {});
    const OptionValue value = option.setting.get(settings);
    EXPECT_TRUE(value == option.quantize.get(options));
    EXPECT_FALSE(value == option.setting.get(Settings()));

    const Recipe recipe = parse_recipe(recipe_text({1, {{"m", {settings}}}}), "recipe.json");
    EXPECT_TRUE(option.setting.get(recipe.models.at(0).variants.at(0)) == value);
    if (!option.config) continue;
    const QuantizeConfig config = {.sections = {{settings.mode, all_options_of(settings)}}};
    const ModeOptions read = parse_config(config_text(config), "config.json").options_for(settings.mode, "m");
    EXPECT_TRUE(option.config.get(read) == value);
  }
}

TEST(OptionTable, AVerbTakesOnlyItsOwnOptions) {
  const auto refusal = [](const GivenOption& given) {
    return refusal_of([&] { optimize_options({&given, 1}); }, Error::Kind::kUsage);
  };
  EXPECT_EQ(refusal({"threads", std::int64_t{2}}), "accepted");
  EXPECT_THAT(refusal({"threads", std::vector<std::string>{"2"}}), testing::HasSubstr("a single value"));
  EXPECT_THAT(refusal({"block_size", std::int64_t{32}}), testing::HasSubstr("unknown option"));
}

}  // namespace
}  // namespace onnxq
