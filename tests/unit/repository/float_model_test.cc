#include "graph/sketch.h"
#include "graph/types.h"
#include "repository/merged_decoder.h"
#include "repository/tied_head.h"
#include "testing.h"

namespace onnxq {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

template <typename Entries>
std::vector<std::string> names(const ModelGraph& model, const Entries& entries) {
  std::vector<std::string> found;
  found.reserve(entries.size());
  for (const auto& entry : entries) found.push_back(model.values.name(entry.value));
  return found;
}

// A sketch's outputs have no types.
ModelGraph decoder(std::string_view text, std::int64_t opset = 17) {
  ModelGraph model = sketch(text, opset);
  for (ValueInfo& output : model.graph.outputs) output.type = model.graph.inputs.front().type;
  return model;
}

const Graph& branch(const ModelGraph& merged, std::string_view name) {
  return merged.graph.nodes.at(0).attribute(name)->graphs.at(0);
}

TEST(TiedHead, IsATransposeOfTheTableOnlyIfEveryElementAgrees) {
  Workers workers(1, std::uint64_t{1} << 24, {});
  ModelGraph model = sketch(R"(
      ids: int64[n]; table = float32[3, 2] 1 2 3 4 5 6
      tied = float32[2, 3] 1 3 5 2 4 6; near = float32[2, 3] 1 3 5 2 4 7; reshaped = float32[2, 3] 1 2 3 4 5 6
      x = Gather(table, ids); a = MatMul(x, tied); b = MatMul(x, near); c = MatMul(x, reshaped)
      return a, b, c)");
  tie_output_heads(model, workers);
  EXPECT_THAT(names(model, model.graph.initializers), ElementsAre("table", "near", "reshaped"));
  EXPECT_EQ(formula(model, "tied"), "Transpose([1,2,3,4,5,6], perm=[1,0])");
}

TEST(MergedDecoder, StoresEachWeightOnceByItsContent) {
  const ModelGraph merged =
      merge_decoders(decoder("x: float32[n]; v = float32[2] 1; w = float32[2] 2; y = Sum(x, v, w); return y"),
                     decoder("x: float32[n]; v = float32[2] 2; w = float32[2] 3; y = Sum(x, v, w); return y"));
  const std::vector<Initializer>& weights = merged.graph.initializers;
  ASSERT_THAT(names(merged, weights), ElementsAre("v", "w", "w_1"));
  const ValueId x = merged.graph.inputs.front().value;
  EXPECT_THAT(branch(merged, "else_branch").nodes[0].inputs, ElementsAre(x, weights[0].value, weights[1].value));
  EXPECT_THAT(branch(merged, "then_branch").nodes[0].inputs, ElementsAre(x, weights[1].value, weights[2].value));
}

TEST(MergedDecoder, LeavesShapesAndScalarsInTheirBranch) {
  constexpr const char* kText =
      "x: float32[n]; s = int64[1] -1; k = float32[] 2; h = Reshape(x, s); y = Mul(h, k); return y";
  const ModelGraph merged = merge_decoders(decoder(kText), decoder(kText));
  EXPECT_TRUE(merged.graph.initializers.empty());
  EXPECT_THAT(names(merged, branch(merged, "then_branch").initializers), ElementsAre("s", "k"));
}

TEST(MergedDecoder, HasTheInputsOfBothAndTheOutputsOfTheFirst) {
  const ModelGraph merged =
      merge_decoders(decoder("x: float32[b, n, 4]; cross = Neg(x); past = Abs(x); y = Relu(past); return cross, y"),
                     decoder("x: float32[b, total, 4]; past: float32[b]; y = Add(x, past); return y"));
  EXPECT_THAT(names(merged, merged.graph.inputs), ElementsAre("x", "past", "use_cache_branch"));
  EXPECT_EQ(merged.graph.inputs[0].type.value_or(ValueType()).shape.value_or(std::vector<Dimension>()).at(1).symbol,
            "total");
  EXPECT_THAT(names(merged, merged.graph.outputs), ElementsAre("cross", "y"));
  EXPECT_TRUE(is_sound_if(merged.graph.nodes[0]));
  const Graph& cached = branch(merged, "then_branch");
  EXPECT_EQ(cached.nodes.back().output(), cached.outputs[0].value);
  EXPECT_EQ(cached.nodes.back().attributes.at(0).tensors.at(0)->dims, (Dims{0, 1, 4}));
  // The first decoder's own "past" must not hide the input.
  EXPECT_NE(merged.values.name(branch(merged, "else_branch").nodes[1].output()), "past");
}

TEST(MergedDecoder, RefusesDecodersThatDoNotFit) {
  constexpr const char* kPlain = "x: float32[n]; y = Neg(x); return y";
  const auto refusal = [&](const ModelGraph& cached) {
    return refusal_of([&] { merge_decoders(decoder(kPlain), cached); });
  };
  EXPECT_THAT(refusal(decoder(kPlain, 18)), HasSubstr("different opsets"));
  EXPECT_THAT(refusal(decoder("x: float32[n]; z = Neg(x); return z")), HasSubstr("\"z\", which the other lacks"));
  EXPECT_THAT(refusal(merge_decoders(decoder(kPlain), decoder(kPlain))), HasSubstr("merged already"));
}

}  // namespace
}  // namespace onnxq
