#include "formats/onnx/reader.h"

#include <ranges>

#include "formats/onnx/writer.h"
#include "formats/wire_models.h"
#include "testing.h"

namespace onnxq::wire {
namespace {

using testing::HasSubstr;

std::string content(const Bytes& bytes) {
  std::string result(bytes.size(), '\0');
  bytes.read(0, std::as_writable_bytes(std::span(result)));
  return result;
}

// The folder outlives the models, since Windows does not remove one in which a file is open.
ModelGraph read(const std::string& file) {
  static const TemporaryFolder kFolder;
  static int count = 0;
  return read_model(kFolder.put(std::to_string(count++) + "/m.onnx", file)).model;
}

std::string refusal(const std::string& file) {
  return refusal_of([&] { read(file); });
}

std::string written(const ModelGraph& source) {
  const SerialisedModel serialised = serialise_model(source);
  std::string file = serialised.skeleton;
  for (const Hole& hole : std::views::reverse(serialised.holes)) file.insert(hole.position, content(*hole.bytes));
  return file;
}

std::string with_tensor(const std::string& content) {
  return model(initializer("t", content) + node("Add", {"x", "t"}, {"y"}));
}

// The innermost graph has a weight, and reads the model's input.
std::string nested_subgraphs(int depth) {
  std::string graph = initializer("w") + node("MatMul", {"x", "w"}, {"y"});
  for (int level = 0; level < depth; ++level) graph = node("Wrap", {}, {"y"}, subgraph("body", graph + output("y")));
  return model(graph);
}

std::string nested_calls(int depth) {
  const auto name = [](int level) { return "f" + std::to_string(level); };
  std::string functions = function(name(depth), node("Relu", {"a"}, {"b"}, {}, 7));
  for (int level = 1; level < depth; ++level) {
    functions += function(name(level), node(name(level + 1), {"a"}, {"b"}, local(), 7));
  }
  return model(node(name(1), {"x"}, {"y"}, local()), functions);
}

std::string nested_types(int depth) {
  std::string type = float_type();
  for (int level = 0; level < depth; ++level) type = field(4, field(1, type));
  return model(input("list", type) + node("Relu", {"x"}, {"y"}));
}

TEST(OnnxReader, AProducerMaySpellTheSignatureOfAnotherFormat) {
  const std::string rest = model(node("Relu", {"x"}, {"y"}));
  EXPECT_EQ(refusal(integer(1, 8) + field(2, "ORTModule") + rest), "accepted");
  EXPECT_EQ(refusal(integer(1, 8) + field(2, std::string("\0\0\0\0{", 5)) + rest), "accepted");
}

TEST(OnnxReader, TakesNestingOf100AndNoMore) {
  for (const auto nested : {nested_subgraphs, nested_calls, nested_types}) {
    EXPECT_EQ(refusal(nested(100)), "accepted");
    EXPECT_THAT(refusal(nested(101)), HasSubstr("nested more than 100 deep"));
    EXPECT_THAT(refusal(nested(2000)), HasSubstr("nested more than 100 deep"));
  }
}

TEST(OnnxReader, TakesARankOf64AndNoMore) {
  EXPECT_EQ(refusal(with_tensor(tensor(1, Dims(64, 1), field(9, "1234")))), "accepted");
  EXPECT_THAT(refusal(with_tensor(tensor(1, Dims(65, 1), field(9, "1234")))), HasSubstr("limit of rank is 64"));
}

TEST(OnnxReader, RefusesDimensionsThatOverflowEvenBesideAZero) {
  constexpr std::int64_t kLarge = std::int64_t{1} << 32;
  EXPECT_THAT(refusal(with_tensor(tensor(1, {kLarge, kLarge}, {}))), HasSubstr("overflows"));
  EXPECT_THAT(refusal(with_tensor(tensor(1, {0, kLarge, kLarge}, {}))), HasSubstr("overflows"));
  EXPECT_THAT(refusal(with_tensor(tensor(1, {-1, -1}, field(9, "1234")))), HasSubstr("negative"));
}

TEST(OnnxReader, TakesAThousandAttributesAndNoMore) {
  const auto with_attributes = [](int count) {
    const auto make = [](const std::string& name) { return attribute(name, integer(3, 1)); };
    return model(node("Custom", {"x"}, {"y"}, repeated(count, make)));
  };
  EXPECT_EQ(refusal(with_attributes(1000)), "accepted");
  EXPECT_THAT(refusal(with_attributes(1001)), HasSubstr("more than 1000 attributes"));
}

TEST(OnnxReader, TakesAThousandDomainsAndNoMore) {
  const std::string graph = node("Relu", {"x"}, {"y"});
  const std::string imports = repeated(999, [](const std::string& domain) { return opset(domain, 1); });
  const auto importing = [](const std::string& domain) {
    return function("f", node("Relu", {"a"}, {"b"}, {}, 7) + opset(domain, 1, 9));
  };
  EXPECT_EQ(refusal(model(graph, imports + importing("7"))), "accepted");
  EXPECT_THAT(refusal(model(graph, imports + importing("new"))), HasSubstr("more than 1000 opsets"));
  EXPECT_THAT(refusal(model(graph, imports + opset("7", 1))), HasSubstr("more than 1000 opsets"));
}

TEST(OnnxReader, KeepsDeepSubgraphsThroughARoundTrip) {
  const std::string file = written(read(nested_subgraphs(100)));
  const ModelGraph again = read(file);
  const Graph* innermost = &again.graph;
  for (int level = 0; level < 100; ++level) innermost = &innermost->nodes.at(0).attributes.at(0).graphs.at(0);
  EXPECT_EQ(innermost->nodes.at(0).input(0), again.graph.inputs.at(0).value);
  EXPECT_EQ(content(*innermost->initializers.at(0).tensor->bytes), std::string(4096, '='));
  EXPECT_EQ(written(again), file);
}

TEST(OnnxReader, KeepsComplexTensorsThroughARoundTrip) {
  const std::string bytes = repeated(250, [](const std::string& index) { return index; });
  ASSERT_EQ(bytes.size(), 640);
  struct Case {
    int type;
    std::int64_t elements;
    std::uint32_t typed_field;
  };
  for (const auto [type, elements, typed_field] : {Case{14, 80, 4}, Case{15, 40, 10}}) {
    const std::string in_two_lists = field(typed_field, bytes.substr(0, 8)) + field(typed_field, bytes.substr(8));
    for (const std::string& data : {field(9, bytes), field(typed_field, bytes), in_two_lists}) {
      const TensorPtr again =
          read(written(read(with_tensor(tensor(type, {elements}, data))))).graph.initializers[0].tensor;
      EXPECT_EQ(static_cast<int>(again->type), type);
      EXPECT_EQ(again->dims, Dims{elements});
      EXPECT_EQ(content(*again->bytes), bytes);
      // Each element takes two numbers.
      EXPECT_THAT(refusal(with_tensor(tensor(type, {2 * elements}, data))), HasSubstr("need 1280 bytes"));
    }
  }
}

}  // namespace
}  // namespace onnxq::wire
