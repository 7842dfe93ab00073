// Sizes, the shapes that are made of them, and the patterns that look at both.
#include "graph/shapes.h"

#include <gtest/gtest.h>

#include <limits>

#include "graph/pattern.h"
#include "graph/sketch.h"

namespace onnxq {
namespace {

struct Inferred {
  explicit Inferred(std::string_view text)
      : model(sketch(text)), types(infer_types(model)), editor(model), shapes(editor, types) {
    editor.walk([&](const Node& node) { shapes.infer(node); });
  }

  ValueId id(std::string_view name) const { return model.values.find(name); }
  SymbolicShape shape(std::string_view name) {
    const SymbolicShape* found = shapes.shape(id(name));
    return found != nullptr ? *found : SymbolicShape{{-1}};
  }
  bool matches(const pattern::Pattern& wanted, std::string_view root) {
    return pattern::match(shapes, wanted, *editor.producer(id(root))).has_value();
  }

  ModelGraph model;
  std::vector<InferredType> types;
  Editor editor;
  Shapes shapes;
};

TEST(Sizes, ObeyTheLawsOfArithmetic) {
  Sizes sizes;
  const Size a = sizes.unknown();
  const Size b = sizes.unknown();
  EXPECT_EQ(sizes.multiply(sizes.add(a, b), sizes.subtract(a, b)),
            sizes.subtract(sizes.multiply(a, a), sizes.multiply(b, b)));
  EXPECT_EQ(sizes.subtract(sizes.add(a, {3}), a), Size{3});
  EXPECT_EQ(sizes.divide(sizes.multiply(a, {12}), {4}), sizes.multiply(a, {3}));
}

TEST(Sizes, ClaimOnlyWhatHoldsInEveryRun) {
  Sizes sizes;
  const Size a = sizes.unknown();
  const Size b = sizes.unknown();
  EXPECT_NE(sizes.multiply(sizes.divide(a, {2}), {2}), a);
  EXPECT_NE(sizes.broadcast(a, b), a);
  EXPECT_EQ(sizes.broadcast(a, {1}), a);
  EXPECT_TRUE(sizes.is_at_least(sizes.add(a, b), a));
  EXPECT_FALSE(sizes.is_at_least(a, {1}));
  EXPECT_FALSE(sizes.is_at_least(sizes.unknown_integer(), {0}));
  EXPECT_FALSE(sizes.add({std::numeric_limits<std::int64_t>::max()}, {1}).is_fixed());
}

TEST(Shapes, FollowTheArithmeticThatExportersWrite) {
  Inferred graph(R"(
    x: float32[b, n, 12]; zero = int64[1] 0; two = int64[1] 2; heads = int64[2] 3 -1
    s = Shape(x); leading = Slice(s, zero, two); target = Concat(leading, heads) axis=0
    split = Reshape(x, target); y = Transpose(split) perm=[0,2,1,3]; z = Concat(y, y) axis=2; return z)");
  const SymbolicShape x = graph.shape("x");
  EXPECT_EQ(graph.shape("z"), (SymbolicShape{x[0], {3}, graph.shapes.sizes().multiply(x[1], {2}), {4}}));
}

TEST(Shapes, DoNotTrustTheNamesOfAxes) {
  Inferred graph("x: float32[n]; y: float32[n]; z = Add(x, y); return z");
  EXPECT_NE(graph.shape("x"), graph.shape("y"));
  EXPECT_NE(graph.shape("z"), graph.shape("x"));
  EXPECT_TRUE(graph.shapes.are_declared_equal(graph.shape("x")[0], graph.shape("y")[0]));
}

TEST(Shapes, KeepWhatBothBranchesAgreeOn) {
  Inferred graph(R"(
    x: float32[n, 4]; c: bool[]
    y = If(c) {
      t = Concat(x, x) axis=0; return t
    } else {
      e = Neg(x); return e
    }
    return y)");
  EXPECT_EQ(graph.shape("y")[1], Size{4});
  EXPECT_NE(graph.shape("y")[0], graph.shape("x")[0]);
}

TEST(Shapes, KnowNothingOfAnUnknownOperator) {
  Inferred graph("x: float32[4]; y = ms.Mystery(x); return y");
  EXPECT_EQ(graph.shapes.rank(graph.id("y")), -1);
}

TEST(Pattern, MatchesOperandsInEitherOrderOnlyWhereThatIsTheSame) {
  using namespace pattern;
  Inferred graph("x: float32[4]; one = float32[] 1; sum = Add(one, x); less = Sub(one, x); return sum, less");
  EXPECT_TRUE(graph.matches(op("Add", {any(0), number(1)}), "sum"));
  EXPECT_FALSE(graph.matches(op("Add", {any(0), number(1.001)}), "sum"));
  EXPECT_FALSE(graph.matches(op("Sub", {any(0), number(1)}), "less"));
  EXPECT_FALSE(graph.matches(op("Add", {any(0), any(0)}), "sum"));
}

TEST(Pattern, FindsAProductInAnyGrouping) {
  using namespace pattern;
  Inferred graph(R"(
    x: float32[4]; three = float32[] 3; six = float32[] 6
    a = Mul(three, x); t = Tanh(x); b = Mul(t, a); y = Div(b, six); return y)");
  EXPECT_TRUE(graph.matches(product(0.5, {any(0), op("Tanh", {any(0)})}), "y"));
  EXPECT_FALSE(graph.matches(product(2, {any(0), op("Tanh", {any(0)})}), "y"));
}

}  // namespace
}  // namespace onnxq
