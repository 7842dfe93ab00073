// Each rule of the optimiser on a graph that it must change, and on one that it must leave.
#include "passes/rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "encode/stored_values.h"
#include "graph/sketch.h"
#include "lower/optimize.h"
#include "passes/dead_code.h"
#include "passes/sweep.h"
#include "tensor/views.h"

namespace onnxq {
namespace {

using testing::HasSubstr;
using testing::Not;
using Rule = bool (*)(PassContext&, const Node&);

struct Swept {
  ModelGraph model;
  std::string reason;  // The last one that a rule gave for declining.

  std::string y() const { return formula(model, "y"); }
};

Swept swept(const std::string& text, Rule rule = nullptr, std::int64_t opset = 17) {
  Swept result{sketch(text, opset), {}};
  std::vector<InferredType> types = infer_types(result.model);
  Editor editor(result.model);
  Shapes shapes(editor, std::move(types));
  PassContext context(editor, shapes);
  sweep(context, [&](const Node& node) { return rule != nullptr && rule(context, node); });
  editor.finish();
  remove_dead_code(result.model);
  for (const Fusion& fusion : context.fusions()) result.reason = fusion.reason;
  return result;
}

TEST(FoldConstants, WorksOutFixedSizes) {
  EXPECT_EQ(swept(R"(
    x: float32[n, 6]; one = int64[1] 1; two = int64[1] 2
    s = Shape(x); width = Gather(s, one); half = Div(width, two); y = Tile(x, half); return y)")
                .y(),
            "Tile(x, [3])");
}

TEST(FoldConstants, GivesOneNanOnEveryProcessor) {
  EXPECT_EQ(swept(R"(
    x: float32[n]; large = float32[] 3e38
    endless = Add(large, large); gap = Sub(endless, endless); y = Max(x, gap); return y)")
                .y(),
            "Max(x, nan)");
}

TEST(FoldConstants, MakesNothingLarge) {
  const Swept result = swept("x: float32[1]; s = int64[2] 100 100; c = ConstantOfShape(s); y = Add(x, c); return y");
  EXPECT_EQ(operators(result.model), "ConstantOfShape Add");
}

TEST(CommonSubexpressions, MergeTwinsButNeitherRandomNorUnlikeNodes) {
  const auto left = [](const std::string& a, const std::string& b) {
    return operators(swept("x: float32[n, m]; a = " + a + "; b = " + b + "; y = Sub(a, b); return y").model);
  };
  EXPECT_EQ(left("Tanh(x)", "Tanh(x)"), "Tanh Sub");
  EXPECT_EQ(left("Softmax(x) axis=0", "Softmax(x) axis=1"), "Softmax Softmax Sub");
  EXPECT_EQ(left("RandomNormalLike(x)", "RandomNormalLike(x)"), "RandomNormalLike RandomNormalLike Sub");
}

TEST(DropNeedless, DropsWhatReturnsItsInput) {
  EXPECT_EQ(swept(R"(
    x: float32[n]; one = float32[] 1
    a = Identity(x); b = Cast(a) to=1; c = Mul(one, b); d = Dropout(c); e = Tanh(d); y = Identity(e); return y)")
                .y(),
            "Tanh(x)");
}

TEST(DropNeedless, KeepsWhatRoundsOrAddsAxes) {
  EXPECT_EQ(operators(swept("x: float32[n]; a = Cast(x) to=10; b = Cast(a) to=1; y = Tanh(b); return y").model),
            "Cast Cast Tanh");
  EXPECT_EQ(operators(swept("x: float32[n]; one = float32[1, 1] 1; a = Mul(x, one); y = Tanh(a); return y").model),
            "Mul Tanh");
}

TEST(JoinRearrangements, JoinsTransposes) {
  const auto y = [](const std::string& second) {
    return swept("x: float32[a, b, c]; t = Transpose(x) perm=[1,2,0]; u = Transpose(t) perm=" + second +
                 "; y = Tanh(u); return y")
        .y();
  };
  EXPECT_EQ(y("[2,0,1]"), "Tanh(x)");
  EXPECT_EQ(y("[0,2,1]"), "Tanh(Transpose(x, perm=[1,0,2]))");
}

TEST(JoinRearrangements, GivesAReshapeAConstantShape) {
  EXPECT_EQ(swept(R"(
    x: float32[b, n, 12]; zero = int64[1] 0; two = int64[1] 2; heads = int64[2] 3 4
    s = Shape(x); leading = Slice(s, zero, two); target = Concat(leading, heads) axis=0
    y = Reshape(x, target); return y)")
                .y(),
            "Reshape(x, [0,0,3,4])");
}

const std::string kConvAndNorm = R"(
  x: float32[1, 1, n]; w = float32[2, 1, 1] 1 2; gain = float32[2] 6; bias = float32[2] 1; mean = float32[2] 1 0
  variance = float32[2] 4
  h = Conv(x, w); y = BatchNormalization(h, gain, bias, mean, variance) epsilon=0.0; return y)";

TEST(FoldIntoConv, ScalesTheFiltersAndMakesABias) {
  EXPECT_EQ(swept(kConvAndNorm, fold_into_conv).y(), "Conv(x, [3,6], [-2,1])");
}

TEST(FoldIntoConv, LeavesAConvWhoseResultIsNeeded) {
  EXPECT_EQ(swept(kConvAndNorm + ", h", fold_into_conv).reason, kStepIsReadElsewhere);
}

std::string rms_norm(const std::string& axes) {
  return "x: float32[b, n, 2]; two = float32[] 2; tiny = float32[] 0.25; gain = float32[2] 3 4;"
         "p = Pow(x, two); m = ReduceMean(p) axes=" +
         axes + "; e = Add(m, tiny); r = Sqrt(e); d = Div(x, r); y = Mul(gain, d); return y";
}

TEST(RaiseNorm, TakesTheGainAlong) {
  EXPECT_EQ(swept(rms_norm("[-1]"), raise_norm).y(), "RmsNorm(x, [3,4], epsilon=0.25)");
}

TEST(RaiseNorm, DeclinesAnotherAxis) {
  EXPECT_EQ(swept(rms_norm("[1]"), raise_norm).reason, "it is not over the last axis alone");
}

TEST(RaiseActivation, NeedsTheGateOfTheSameValue) {
  const std::string start = "x: float32[n]; z: float32[n]; s = Sigmoid(x);";
  EXPECT_EQ(swept(start + "y = Mul(s, x); return y", raise_activation).y(), "Swish(x, alpha=1)");
  EXPECT_EQ(swept(start + "y = Mul(s, z); return y", raise_activation).y(), "Mul(Sigmoid(x), z)");
}

std::string rotary(const std::string& second_half) {
  return R"(
    x: float32[b, 2, n, 4]; a: float32[n, 2]; other: float32[n, 2]
    zero = int64[1] 0; two = int64[1] 2; four = int64[1] 4; last = int64[1] 3
    angles = Concat(a, )" +
         second_half + R"() axis=1; c = Cos(angles); s = Sin(angles)
    low = Slice(x, zero, two, last); high = Slice(x, two, four, last); minus = Neg(high)
    crossed = Concat(minus, low) axis=3; p = Mul(x, c); q = Mul(crossed, s); y = Add(p, q); return y)";
}

TEST(RaiseRotary, NeedsEqualAnglesInBothHalves) {
  EXPECT_EQ(operators(swept(rotary("a"), raise_rotary).model), "Concat Cos Sin Rotary");
  EXPECT_THAT(swept(rotary("other"), raise_rotary).reason, HasSubstr("both halves"));
}

std::string attention(const std::string& axis) {
  return R"(
    q: float32[b, 2, n, 4]; k: float32[b, 2, t, 4]; v: float32[b, 2, t, 4]; mask: float32[b, 1, n, t]
    two = float32[] 2; turned = Transpose(k) perm=[0,1,3,2]; s = MatMul(q, turned); d = Div(s, two); m = Add(d, mask)
    w = Softmax(m) axis=)" +
         axis + "; y = MatMul(w, v); return y";
}

TEST(RaiseAttention, TakesTheScaleAndTheMask) {
  EXPECT_EQ(swept(attention("-1"), raise_attention).y(), "Attention(q, k, v, mask, scale=0.5)");
  EXPECT_EQ(swept(attention("2"), raise_attention).reason, "its softmax is not over the keys");
}

std::string lowered(const std::string& text, Target target, const std::vector<std::string>& blocked = {}) {
  ModelGraph model = sketch(text);
  optimize(model, target, blocked);
  return operators(model);
}

const std::string kSelfAttention = R"(
  a: float32[b, n, 8]; b: float32[b, n, 8]; c: float32[b, n, 8]; heads = int64[4] 0 0 2 4
  ar = Reshape(a, heads); q = Transpose(ar) perm=[0,2,1,3]; br = Reshape(b, heads); k = Transpose(br) perm=[0,2,3,1]
  cr = Reshape(c, heads); v = Transpose(cr) perm=[0,2,1,3]
  s = MatMul(q, k); w = Softmax(s) axis=3; y = MatMul(w, v); return y)";

TEST(Lowering, FusesWhereTheTargetHasTheOperator) {
  EXPECT_EQ(lowered(kSelfAttention, Target::kDefault), "MultiHeadAttention Reshape Transpose");
  EXPECT_THAT(lowered(kSelfAttention, Target::kTjs2), HasSubstr("Softmax"));
  EXPECT_EQ(lowered(attention("-1"), Target::kDefault), "Transpose MatMul Mul Add Softmax MatMul");
  EXPECT_THAT(lowered(rotary("a"), Target::kDefault), HasSubstr("RotaryEmbedding"));
  EXPECT_THAT(lowered(rotary("a"), Target::kTjs2), Not(HasSubstr("Rotary")));
}

TEST(Lowering, LeavesABlockedOperator) {
  EXPECT_THAT(lowered(kSelfAttention, Target::kDefault, {"Softmax"}), HasSubstr("Softmax"));
}

TEST(Lowering, JoinsAnRmsNormWithItsResidualSum) {
  std::string text = rms_norm("[-1]");
  text.replace(0, text.find(';'), "z: float32[b, n, 2]; t = Tanh(z); x = Add(z, t)");
  EXPECT_EQ(lowered(text + ", x", Target::kDefault), "Tanh SkipSimplifiedLayerNormalization");
}

TEST(Views, WidenRowsOfBfloatsFromAnyByte) {
  constexpr std::int64_t kColumns = 9001;
  std::vector<std::uint16_t> bfloats(3 * kColumns);
  std::iota(bfloats.begin(), bfloats.end(), std::uint16_t{0x100});
  const TensorPtr stored = make_tensor(ElementType::kBfloat16, {3, kColumns}, std::as_bytes(std::span(bfloats)));
  const TensorPtr view = rows_of(widened(stored), 1, 2);
  std::vector<std::uint32_t> wanted(bfloats.begin() + kColumns, bfloats.end());
  for (std::uint32_t& bits : wanted) bits <<= 16U;
  for (const std::size_t first : {0, 1, 6, 8191}) {
    std::vector<std::byte> part(view->byte_size() - first - 1);
    view->bytes->read(first, part);
    EXPECT_TRUE(std::ranges::equal(part, std::as_bytes(std::span(wanted)).subspan(first, part.size()))) << first;
  }
}

TEST(Views, GiveTheSameBytesHoweverTheyAreRead) {
  const TensorPtr matrix = make_floats({2, 4}, std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8});
  const TensorPtr view = joined_along(
      {scaled_along(reordered_along(matrix, 1, {1, 0}), 0, {1, 10}), make_floats({2, 1}, std::vector<float>{0, 9})}, 1);
  EXPECT_THAT(read_floats(*view), testing::ElementsAre(3, 4, 1, 2, 0, 70, 80, 50, 60, 9));
  std::vector<std::byte> whole(view->byte_size());
  view->bytes->read(0, whole);
  for (std::size_t first = 0; first < whole.size(); ++first) {
    std::vector<std::byte> part(std::min<std::size_t>(11, whole.size() - first));
    view->bytes->read(first, part);
    EXPECT_TRUE(std::equal(part.begin(), part.end(), whole.begin() + static_cast<std::ptrdiff_t>(first))) << first;
  }
}

}  // namespace
}  // namespace onnxq
