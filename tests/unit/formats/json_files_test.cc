#include "formats/json/json.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "formats/json/json_field.h"
#include "quantize/files/quantize_config.h"
#include "quantize/files/recipe.h"
#include "repository/repository_config.h"

namespace onnxq {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// The message and the hint of the input Error that `parse` throws for `text`.
template <typename Parse>
std::string refusal(const Parse& parse, std::string_view text) {
  try {
    parse(text, "file.json");
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::kInput);
    return std::string(error.what()) + " / " + error.hint();
  }
  return "accepted";
}

std::string compact(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

std::string utf16(std::u16string_view text, bool is_little) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(is_little ? unit % 256 : unit / 256);
    bytes += static_cast<char>(is_little ? unit / 256 : unit % 256);
  }
  return bytes;
}

TEST(Json, ReadsTextAsPeopleSaveIt) {
  const std::u16string_view wide = u"\uFEFFtitle\r\n{\"a\": \"\U0001F600\"}\r\n";
  for (const std::string& text :
       {std::string("\xEF\xBB\xBF{\"a\": \"😀\"}"), std::string("org/model/config.json\r\r  {\"a\": \"😀\"}"),
        std::string("```json\n{\n// why\n\"a\": \"😀\"}\n```\n"), utf16(wide, true), utf16(wide, false)}) {
    EXPECT_EQ(JsonField::parse(text, "file.json").at("a").string(), "😀") << text;
  }
}

TEST(Json, RefusalsNameTheFileAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {" \n", "empty"},
      {"<!DOCTYPE html>\n<style>\n{}", "web page"},
      {"[\n{\"a\": 1}\n]", "expected a JSON object"},
      {"\"a\":\n{\"b\": 1}", "expected a JSON object"},
      {"title\n\n{\n\"a\": True\n}", "line 4"},
      {"{\"a\": 1,\n}", "remove the comma"},
      {"{\"a\": [1", "cut short"},
      {"{}\n{}", "line 2"},
      {R"({"a": 1, "a": 2})", "\"a\" is given twice"},
      {"{\"a\":" + std::string(100'000, '['), "nested more than 64"},
      {utf16(u"{}", true), "byte order mark"},
      {utf16(std::u16string{0xFEFF, 0xDC00, u'{', u'}'}, true), "UTF-16"},
  };
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(refusal(JsonField::parse, text), AllOf(StartsWith("file.json: "), HasSubstr(cause)));
  }
}

TEST(Json, WritesAsPythonDoes) {
  const Json value = Json::object({{"é", std::vector<int>{1, 2}}, {"bad\xFF", Json::object()}, {"none", nullptr}});
  EXPECT_EQ(json_text(value, 1), "{\n \"\\u00e9\": [\n  1,\n  2\n ],\n \"bad\\ufffd\": {},\n \"none\": null\n}");
}

TEST(QuantizeConfig, FlatOptionsServeEveryModeButAModelsOnlyItsOwn) {
  const QuantizeConfig config =
      parse_config(R"({"per_channel": false, "per_model_config": {"a.onnx": {"weight_type": "quint8"}}})", "file.json");
  EXPECT_EQ(config.layout, ConfigLayout::kFlat);
  EXPECT_EQ(config.options_for(Mode::kQ8, "a"),
            (ModeOptions{.per_channel = false, .weight_type = WeightType::kQUInt8}));
  EXPECT_EQ(config.options_for(Mode::kQ8, "b"), ModeOptions{.per_channel = false});
  EXPECT_EQ(config.options_for(Mode::kInt8, "a"), ModeOptions{.per_channel = false});
}

TEST(QuantizeConfig, EachLayoutIsWrittenAsItWasRead) {
  const std::vector<std::pair<ConfigLayout, std::string>> cases = {
      {ConfigLayout::kFlat, R"({"per_channel":true,"reduce_range":false,"per_model_config":)"
                            R"({"z":{"op_types":["Mul","Add"],"weight_type":"QInt8"}}})"},
      {ConfigLayout::kFlat, R"({"block_size":64,"quantize_mode":"q4","per_model_config":{}})"},
      {ConfigLayout::kByMode, R"({"fp16":{},"q4":{"block_size":32,"is_symmetric":true,"accuracy_level":null},)"
                              R"("bnb4":{"block_size":64,"quant_type":1}})"},
      {ConfigLayout::kOptions,
       R"({"modes":["q4","fp16"],"per_channel":true,"reduce_range":true,"block_size":null,"is_symmetric":true,)"
       R"("accuracy_level":null,"quant_type":1,"op_block_list":null})"},
  };
  for (const auto& [layout, text] : cases) {
    const QuantizeConfig config = parse_config(text, "file.json");
    EXPECT_EQ(config.layout, layout);
    EXPECT_EQ(compact(config_text(config)), text);
  }
}

TEST(QuantizeConfig, ReadsAFlatObjectUnderEveryMode) {
  const QuantizeConfig config =
      parse_config(R"({"q4": {"per_channel": true, "reduce_range": true, "per_model_config": {}}})", "file.json");
  ASSERT_EQ(config.sections.size(), 1U);
  EXPECT_EQ(config.options_for(Mode::kQ4, "a").used_by(Mode::kQ4), ModeOptions());
}

TEST(QuantizeConfig, ChoicesMayHaveAnyLetterCase) {
  EXPECT_EQ(parse_config(R"({"Q8": {"weight_type": "QUINT8"}, "FP16": {}})", "file.json"),
            parse_config(R"({"q8": {"weight_type": "QUInt8"}, "fp16": {}})", "file.json"));
  EXPECT_THAT(refusal(parse_config, R"({"Q8": {}, "q8": {}})"), HasSubstr(R"(has both "Q8" and "q8")"));
}

TEST(Recipe, ChoicesMayHaveAnyLetterCase) {
  const Recipe recipe = parse_recipe(
      R"({"version": 1, "models": {"m": {"Q4": {"compat": false, "target": "ORT", "method": "RTN",
          "weights": {"w": "INT8", "v": "Q4,Block=64"}}}}})",
      "file.json");
  const Settings& read = recipe.models.at(0).variants.at(0);
  EXPECT_EQ(std::tuple(read.mode, read.target, read.method), std::tuple(Mode::kQ4, Target::kOrt, Method::kRtn));
}

TEST(QuantizeConfig, RefusalsNameTheKey) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"per_chanel": true})", "did you mean \"per_channel\""},
      {R"({"q8": {"per_channel": "yes"}})", "\"q8.per_channel\" must be true or false, but is the text \"yes\""},
      {R"({"per_model_config": {"m": {"weight_type": "QInt4"}}})", "QInt8, QUInt8"},
      {R"({"per_model_config": {"m": {}, "m.onnx": {}}})", "lists \"m\" twice"},
      {R"({"modes": ["q4", "fp61"]})", "\"modes[1]\""},
      {R"({"q4": {"block_size": 48}})", "16, 32, 64, 128 or 256, but is 48"},
      {R"({"q4": {"accuracy_level": 1.5}})", "a whole number from 0 to 4"},
      {R"({"q4": {}, "modes": []})", "different layouts"},
      {R"({"model_type": "gpt2"})", "a model's config.json"},
      {R"({"\u001b[2J": 1})", "\\x1b[2J"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal(parse_config, text), HasSubstr(cause));
}

TEST(Recipe, KeepsSettingsAndNamesExactly) {
  Settings settings = {.mode = Mode::kQ4, .target = Target::kOrt, .method = Method::kRtn, .block_size = 128};
  settings.accuracy_level.reset();
  settings.op_block_list = {"Gather"};
  settings.replayed = {{"bad\xFF", "float"}, {"100%41", "int8"}, {"重み", "q4,block=64"}};
  const Recipe recipe = parse_recipe(recipe_text({1234, {{"model", {settings}}}}), "file.json");

  EXPECT_EQ(recipe.max_file_size, 1234U);
  const Settings& read = recipe.models.at(0).variants.at(0);
  EXPECT_EQ(std::tie(read.mode, read.target, read.method), std::tie(settings.mode, settings.target, settings.method));
  EXPECT_EQ(all_options_of(read), all_options_of(settings));
  ASSERT_EQ(read.replayed.size(), settings.replayed.size());
  for (std::size_t index = 0; index < read.replayed.size(); ++index) {
    EXPECT_EQ(read.replayed[index].name, settings.replayed[index].name);
    EXPECT_EQ(read.replayed[index].scheme, settings.replayed[index].scheme);
  }
}

TEST(Recipe, RefusalsNameTheCause) {
  const auto with_weights = [](const std::string& weights) {
    return R"({"version": 1, "models": {"m": {"q4": {"compat": false, "target": "default", "method": "rtn", "weights": )" +
           weights + "}}}}";
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"version": 2, "novelty": 1})", "version 2, but this onnxq reads version 1"},
      {R"({"per_channel": true})", "--config"},
      {R"({"version": 1, "models": {}})", "is empty"},
      {R"({"version": 1, "models": {"m": {"q4": {}}}})", "lacks the key \"compat\""},
      {with_weights(R"({"w": "q5"})"), "\"models.m.q4.weights.w\""},
      {with_weights(R"({"50%": "q4"})"), "%25"},
  };
  for (const auto& [text, cause] : cases) EXPECT_THAT(refusal(parse_recipe, text), HasSubstr(cause));
}

// config.json after a run that gave a_q4.onnx `count` data files, in a repository of the models a and b.
std::string recorded(std::string_view text, std::size_t count) {
  const FolderFacts facts = {.new_files = {{"a", "q4", "a_q4", count}}, .stems = {"a", "a_q4", "b"}};
  const auto corrected = correct_config(text, "config.json", facts);
  return corrected ? compact(corrected->text) : "untouched";
}

std::string with_setting(const std::string& setting) {
  return R"({"transformers.js_config":{"use_external_data_format":)" + setting + "}}";
}

TEST(RepositoryConfig, IsUntouchedWhileItIsTrue) {
  EXPECT_EQ(recorded("{}", 0), "untouched");
  EXPECT_EQ(recorded(with_setting("true"), 1), "untouched");
  EXPECT_EQ(recorded(with_setting(R"({"a":2})"), 2), "untouched");
  EXPECT_EQ(recorded(with_setting(R"({"a.onnx":2})"), 0), "untouched");
}

TEST(RepositoryConfig, OtherFilesKeepTheirCounts) {
  EXPECT_EQ(recorded(with_setting("true"), 0), with_setting(R"({"a":true,"b":true,"a_q4.onnx":0})"));
  EXPECT_EQ(recorded(with_setting(R"({"a_q4.onnx":3,"b":1})"), 2), with_setting(R"({"a_q4.onnx":2,"b":1})"));
}

TEST(RepositoryConfig, OtherValuesKeepTheirOrderAndSpelling) {
  EXPECT_EQ(recorded(R"({"z":1e-05,"y":[1E3,0.10],"a":"é","big":1000000000000000019884624838656})", 1),
            R"({"z":1e-05,"y":[1E3,0.10],"a":"é","big":1000000000000000019884624838656,)" +
                with_setting(R"({"a_q4.onnx":1})").substr(1));
}

TEST(RepositoryConfig, ADevicesOwnSettingIsUpdatedToo) {
  EXPECT_THAT(
      recorded(R"({"transformers.js_config":{"device_config":{"webgpu":{"use_external_data_format":{"a":1}}}}})", 0),
      HasSubstr(R"("webgpu":{"use_external_data_format":{"a":1,"a_q4.onnx":0}})"));
}

}  // namespace
}  // namespace onnxq
