#include "graph/editor.h"

#include <gtest/gtest.h>

#include "graph/builder.h"
#include "graph/sketch.h"

namespace onnxq {
namespace {

constexpr const char* kBranching = R"(
  x: float32[n]; c: bool[]
  a = Relu(x); b = Neg(a)
  y = If(c) {
    t = Add(a, b); return t
  } else {
    e = Abs(a); return e
  }
  return y)";

TEST(Editor, KnowsProducersAndReadersAcrossScopes) {
  ModelGraph model = sketch(kBranching);
  const Editor editor(model);
  const ValueId a = model.values.find("a");
  EXPECT_EQ(editor.producer(a)->op_type, "Relu");
  EXPECT_EQ(editor.producer(model.values.find("x")), nullptr);
  EXPECT_EQ(editor.readers(a).size(), 3);
  EXPECT_TRUE(editor.is_read_once(model.values.find("b")));
  EXPECT_TRUE(editor.is_output(model.values.find("t")));
  EXPECT_EQ(editor.home(a), &model.graph);
  EXPECT_NE(editor.home(model.values.find("t")), &model.graph);
}

TEST(Editor, RedirectsReadersInSubgraphsAndErasesWhatIsLeftUnused) {
  ModelGraph model = sketch(kBranching);
  Editor editor(model);
  editor.redirect(model.values.find("b"), model.values.find("x"));
  editor.redirect(model.values.find("a"), model.values.find("x"));
  editor.erase_unused(model.values.find("b"));
  editor.erase_unused(model.values.find("a"));
  editor.finish();
  EXPECT_EQ(operators(model), "If Add Abs");
  EXPECT_EQ(formula(model, "t"), "Add(x, x)");
}

TEST(Editor, LeavesAReaderFromWhichTheNewNameIsHidden) {
  ModelGraph model = sketch(R"(
    x: float32[n]; c: bool[]; copy = Identity(x)
    y = If(c) {
      x = Neg(copy); t = Add(x, copy); return t
    } else {
      e = Abs(x); return e
    }
    z = Add(y, copy); return z)");
  Editor editor(model);
  editor.redirect(model.values.find("copy"), model.values.find("x"));
  EXPECT_EQ(editor.reader_count(model.values.find("copy")), 2);
  editor.finish();
  EXPECT_EQ(formula(model, "z"), "Add(If(c), x)");
}

TEST(Editor, ErasingANodeFreesWhatItsSubgraphsRead) {
  ModelGraph model = sketch(kBranching);
  Editor editor(model);
  editor.erase(*editor.producer(model.values.find("y")));
  EXPECT_EQ(editor.reader_count(model.values.find("b")), 0);
  EXPECT_EQ(editor.reader_count(model.values.find("a")), 1);
}

TEST(Editor, WalksSubgraphsFirstAndSeesLaterInsertions) {
  ModelGraph model = sketch(kBranching);
  Editor editor(model);
  std::string seen;
  editor.walk([&](const Node& node) {
    seen += node.op_type + " ";
    if (node.is("Relu")) Builder(editor, Editor::after(node), "new").op("Exp", {node.output()});
    if (node.is("Neg")) Builder(editor, node).op("Log", {node.input(0)});
  });
  EXPECT_EQ(seen, "Relu Exp Neg Add Abs If ");
}

TEST(Builder, ReplacesANodeUnderTheNameOfItsOutput) {
  ModelGraph model = sketch("x: float32[n]; a = Relu(x); y = Neg(a); return y");
  model.graph.value_info.push_back({model.values.find("a")});
  Editor editor(model);
  const ValueId a = model.values.find("a");
  Builder builder(editor, *editor.producer(a));
  builder.finish(builder.op("Max", {model.values.find("x"), builder.local_constant(make_scalar(0))}), a);
  editor.finish();
  EXPECT_EQ(formula(model, "y"), "Neg(Max(x, 0))");
  EXPECT_EQ(operators(model), "Max Neg");
  EXPECT_EQ(model.graph.value_info.size(), 1);
}

TEST(Builder, NeverRenamesAValueThatWasThere) {
  ModelGraph model = sketch("x: float32[n]; a = Relu(x); y = Neg(x); return y");
  Editor editor(model);
  const ValueId y = model.values.find("y");
  Builder(editor, *editor.producer(y)).finish(model.values.find("a"), y);
  editor.finish();
  EXPECT_EQ(formula(model, "y"), "Identity(Relu(x))");
}

TEST(Editor, DropsTheValueInfoOfErasedValues) {
  ModelGraph model = sketch("x: float32[n]; a = Relu(x); y = Neg(x); return y");
  model.graph.value_info.push_back({model.values.find("a")});
  Editor editor(model);
  editor.erase_unused(model.values.find("a"));
  editor.finish();
  EXPECT_TRUE(model.graph.value_info.empty());
}

}  // namespace
}  // namespace onnxq
