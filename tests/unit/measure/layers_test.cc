#include "measure/layers.h"

#include "graph/sketch.h"
#include "testing.h"

namespace onnxq {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

std::vector<std::string> described(const ModelGraph& model) {
  std::vector<std::string> lines;
  for (const Layer& layer : find_layers(model)) {
    std::string& line = lines.emplace_back();
    for (const std::string& branch : layer.result.branches) line += branch + "/";
    line += layer.result.name + " " + layer.op_type + " " + layer.weight;
  }
  return lines;
}

TEST(Layers, ReadAWeightThroughItsViewsAndInBranches) {
  EXPECT_THAT(described(sketch(R"(
      ids: int64[n]; c: bool[1]; table = float32[16, 8] 1
      x = Gather(table, ids); head = Transpose(table)
      y = If(c) {
        a = MatMul(x, head); return a
      } else {
        b = Relu(x); return b
      }
      return y)")),
              ElementsAre("x Gather table", "then_branch/a MatMul table"));
}

TEST(Layers, NeedALargeFloatMatrixAndAnOperatorThatMultipliesByIt) {
  EXPECT_THAT(described(sketch(R"(
      x: float32[n, 8]; ids: int64[n]
      small = float32[8, 7] 1; flat = float32[64] 1; whole = int64[8, 8] 1; large = float32[8, 8] 1
      a = MatMul(x, small); b = Gather(flat, ids); c = Gather(whole, ids); d = Add(x, large); e = MatMul(x, d)
      return a, b, c, e)")),
              IsEmpty());
}

TEST(Layers, LeaveOutANameThatTwoIfNodesUse) {
  const std::string choice = " = If(c) {; a = MatMul(x, w); return a; } else {; b = Relu(x); return b; };";
  const std::string start = "x: float32[n, 8]; c: bool[1]; w = float32[8, 8] 1; y" + choice;
  EXPECT_EQ(described(sketch(start + "return y")).size(), 1);
  EXPECT_THAT(described(sketch(start + "z" + choice + "return y, z")), IsEmpty());
}

TEST(IndexLimits, AreTheRowsOfTheShortestTable) {
  EXPECT_THAT(index_limits(sketch(R"(
      ids: int64[n]; kinds: int64[n]; other: int64[n]; long = float32[9, 2] 1; short = float32[5, 3] 1
      flat = Flatten(ids); a = Gather(long, ids); b = Gather(short, flat); c = Gather(short, kinds) axis=-1
      shifted = Add(other, other); d = Gather(long, shifted); e = Gather(long, other) axis=7
      return a, b, c, d, e)")),
              ElementsAre(Pair("ids", 5), Pair("kinds", 3)));
}

}  // namespace
}  // namespace onnxq
