// Models that no exporter writes. A run must refuse them by name, or write variants that read back.
#include "base/text.h"
#include "formats/onnx/reader.h"
#include "formats/wire_models.h"
#include "onnxq/onnxq.h"
#include "quantize/files/quantize_config.h"
#include "testing.h"

namespace onnxq::wire {
namespace {

using testing::HasSubstr;

class HostileModel : public testing::Test {
 protected:
  QuantizeReport run(const std::string& file, std::vector<Mode> modes, bool compat = false) {
    return quantize({.input = folder.put("m.onnx", file), .modes = std::move(modes), .compat = compat, .threads = 1});
  }

  std::string refusal(const std::string& file) {
    return refusal_of([&] { run(file, {Mode::kFp16}); });
  }

  TemporaryFolder folder;
};

// A model that calls `body` 2^levels times, with the value `argument`.
std::string multiplied(const std::string& body, int levels, const std::string& argument = "x") {
  const auto name = [](int level) { return "f" + std::to_string(level); };
  std::string functions = function(name(0), body);
  for (int level = 1; level <= levels; ++level) {
    functions += function(
        name(level), node(name(level - 1), {"a"}, {"c"}, local(), 7) + node(name(level - 1), {"a"}, {"b"}, local(), 7));
  }
  const std::string source = argument == "x" ? "" : node("Relu", {"x"}, {argument});
  return model(source + node(name(levels), {argument}, {"y"}, local()), functions);
}

TEST_F(HostileModel, FunctionsCannotMultiplyALongNameWithoutBound) {
  const std::string relu = node("Relu", {"a"}, {"b"}, {}, 7);
  EXPECT_EQ(refusal(multiplied(relu, 4)), "accepted");
  EXPECT_THAT(refusal(multiplied(relu, 17, std::string(1 << 20, 'n'))), HasSubstr("limits of size"));
}

TEST_F(HostileModel, FunctionsCannotMultiplyALargeAttributeWithoutBound) {
  const std::string text = attribute("text", field(4, std::string(1 << 20, 't')));
  EXPECT_THAT(refusal(multiplied(node("Custom", {"a"}, {"b"}, text, 7), 17)), HasSubstr("limits of size"));
}

TEST_F(HostileModel, NamesMadeFromAHugeNameAreShort) {
  std::string name = "w";
  while (name.size() < 100'000) name += "é";
  const auto look_up = [](const std::string& index) { return node("Gather", {"alias", "x"}, {"row" + index}); };
  const std::string graph = initializer(name) + node("Identity", {name}, {"alias"}) + repeated(50, look_up) +
                            repeated(50, [](const std::string& index) { return output("row" + index); }) +
                            node("Relu", {"x"}, {"y"});
  const VariantReport variant = run(model(graph), {Mode::kQ4}).models[0].variants[0];
  EXPECT_LT(variant.bytes, 1'000'000);
  const ModelGraph written = read_model(variant.path).model;
  for (ValueId value = 0; value < written.values.size(); ++value) {
    EXPECT_EQ(printable(written.values.name(value)), written.values.name(value));
  }
}

TEST_F(HostileModel, AnOperatorThatGetsReplacedHasOneOutputAndNoSubgraph) {
  const std::string reader = node("Add", {"first", "second"}, {"y"});
  EXPECT_THAT(refusal(model(initializer("w") + node("MatMul", {"x", "w"}, {"first", "second"}) + reader)),
              HasSubstr("MatMul node \"\" has several outputs"));
  EXPECT_THAT(
      refusal(model(node("Constant", {}, {"first", "second"}, attribute("value", field(5, matrix()))) + reader)),
      HasSubstr("several outputs"));
  EXPECT_THAT(refusal(model(node("Cast", {"x"}, {"y"}, subgraph("body", output("x"))))), HasSubstr("a subgraph"));
}

TEST_F(HostileModel, AFloatCastSurvivesWhereNoFloatBelongs) {
  const auto cast = [](const std::string& result) {
    return node("Cast", {"x"}, {result}, attribute("to", integer(3, 1)));
  };
  const std::string branch = node("Relu", {"x"}, {"r"}) + output("r");
  const std::string body = input("turn") + input("go") + cast("again") + branch;
  for (const std::string& reader :
       {node("Constant", {"cast"}, {"y"}),
        node("If", {"cast"}, {"y"}, subgraph("then_branch", branch) + subgraph("else_branch", branch)),
        node("Loop", {"cast", ""}, {"y"}, subgraph("body", output("again") + body))}) {
    const QuantizeReport report = run(model(cast("cast") + reader), {Mode::kFp16});
    EXPECT_NO_THROW(read_model(report.models[0].variants[0].path));
  }
}

TEST_F(HostileModel, AnImportOfVersionZeroIsNotRepeated) {
  const auto importing = [](const std::string& name) {
    return function(name, node("Relu", {"a"}, {"b"}, {}, 7) + opset("other", 0, 9));
  };
  const std::string graph = node("0", {"x"}, {"h"}, local()) + node("1", {"h"}, {"y"}, local());
  const QuantizeReport report = run(model(graph, repeated(2, importing)), {Mode::kFp16});
  EXPECT_EQ(read_model(report.models[0].variants[0].path).model.opsets.size(), 2);
}

TEST_F(HostileModel, TheConfigKeepsANameThatEndsLikeAFile) {
  const auto path = folder.put("m.onnx.onnx", model(initializer("w") + node("MatMul", {"x", "w"}, {"y"})));
  const QuantizeReport report = quantize({.input = path, .modes = {Mode::kQ8}});
  EXPECT_NE(read_config(report.config).sections.at(0).find("m.onnx"), nullptr);
}

}  // namespace
}  // namespace onnxq::wire
