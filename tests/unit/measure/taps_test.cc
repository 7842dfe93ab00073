#include "measure/taps.h"

#include "graph/sketch.h"
#include "graph/types.h"
#include "testing.h"

namespace onnxq {
namespace {

constexpr const char* kChain = "x: float32[4]; h = Neg(x); y = Relu(h); return y";
constexpr const char* kBranches = R"(
    x: float32[4]; c: bool[1]
    y = If(c) {
      h = Neg(x); return h
    } else {
      h = Abs(x); return h
    }
    return y)";

std::optional<Tap> tap(ModelGraph& model, const ValuePath& value, TapKind kind) {
  return add_taps(model, std::span(&value, 1), kind).at(0);
}

TEST(Taps, AddTheirInputToTheResultAndShowTheResultAlone) {
  ModelGraph model = sketch(kChain);
  const Tap added = tap(model, {{}, "h"}, TapKind::kAdd).value_or(Tap());
  EXPECT_EQ(formula(model, "y"), "Relu(Add(Neg(x), Cast(" + added.input + ", to=1)))");
  EXPECT_EQ(formula(model, added.output), "Cast(Neg(x), to=1)");
  EXPECT_EQ(model.values.name(model.graph.inputs.back().value), added.input);
  EXPECT_EQ(model.values.name(model.graph.outputs.back().value), added.output);
}

TEST(Taps, ReplaceAResultThatIsAnOutput) {
  ModelGraph model = sketch(kChain);
  const Tap added = tap(model, {{}, "y"}, TapKind::kReplace).value_or(Tap());
  EXPECT_EQ(formula(model, "y"), "Cast(" + added.input + ", to=1)");
  EXPECT_EQ(formula(model, added.output), "Cast(Relu(Neg(x)), to=1)");
}

TEST(Taps, PreferTheFloat16TwinAndKeepItsType) {
  ModelGraph model = sketch("x: float16[4]; h_fp16 = Neg(x); h = Cast(h_fp16) to=1; return h");
  const Tap added = tap(model, {{}, "h"}, TapKind::kReplace).value_or(Tap());
  EXPECT_EQ(formula(model, "h_fp16"), "Cast(" + added.input + ", to=10)");
}

TEST(Taps, SkipValuesThatTheModelDoesNotCompute) {
  ModelGraph model = sketch(kChain);
  const std::vector<ValuePath> values = {{{}, "fused_away"}, {{}, "h"}, {{"then_branch"}, "y"}, {{}, "x"}};
  std::vector<bool> found;
  for (const auto& one : add_taps(model, values, TapKind::kAdd)) found.push_back(one.has_value());
  EXPECT_THAT(found, testing::ElementsAre(false, true, false, false));
  EXPECT_EQ(model.graph.inputs.size(), 2);
}

TEST(Taps, LeaveOneBranchThroughAnOutputThatTheOtherLeavesEmpty) {
  ModelGraph model = sketch(kBranches);
  const Tap added = tap(model, {{"else_branch"}, "h"}, TapKind::kReplace).value_or(Tap());
  EXPECT_EQ(operators(model), "If Neg Constant Abs Cast Cast");
  const Node& choice = model.graph.nodes.front();
  EXPECT_TRUE(is_sound_if(choice));
  EXPECT_EQ(model.values.name(choice.output(1)), added.output);
}

TEST(Taps, StayOutOfBranchesThatMustGiveEqualShapes) {
  ModelGraph model = sketch(kBranches, 10);
  EXPECT_FALSE(tap(model, {{"else_branch"}, "h"}, TapKind::kAdd));
  EXPECT_EQ(operators(model), "If Neg Abs");
}

}  // namespace
}  // namespace onnxq
