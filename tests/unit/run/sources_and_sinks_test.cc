// The public API from bytes to bytes.
#include <array>

#include "formats/wire_models.h"
#include "onnxq/onnxq.h"
#include "testing.h"

namespace onnxq {
namespace {

using namespace wire;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

// Too large for the reader to hold in memory.
std::string weight_bytes() {
  std::vector<float> values(std::size_t{128} * 256);
  for (std::size_t index = 0; index < values.size(); ++index) values[index] = static_cast<float>(index % 37) / 37;
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)};
}

std::string product(const std::string& storage) {
  return model(initializer("w", tensor(1, {128, 256}, storage)) + node("MatMul", {"x", "w"}, {"y"}) +
               node("Relu", {"x"}, {"unread"}));
}

std::string inline_model() { return product(field(9, weight_bytes())); }
std::string external_model() { return product(field(13, field(1, "location") + field(2, "./w.bin")) + integer(14, 1)); }

Files variants_on_disk(QuantizeOptions options) {
  const TemporaryFolder input;
  const TemporaryFolder output;
  options.input = input.put("model.onnx", inline_model());
  options.output = output.path();
  quantize(options);
  Files files = output.files();
  files.erase("quantize_config.json");
  return files;
}

TEST(Sinks, MemoryAndAFolderGetTheBytesThatARunOnPathsWrites) {
  const Model model(memory_source(inline_model()));
  for (const std::uint64_t limit : {QuantizeOptions().max_file_size, std::uint64_t{5000}}) {
    const QuantizeOptions options = {.max_file_size = limit};
    const Files expected = variants_on_disk(options);
    EXPECT_EQ(expected.contains("model_q4.onnx_data"), limit == 5000);

    MemorySink memory;
    const QuantizeReport report = quantize(model, memory, options);
    EXPECT_TRUE(memory.files() == expected);
    EXPECT_EQ(report.models.at(0).variants.at(0).path, "model_fp16.onnx");

    const TemporaryFolder folder;
    quantize(model, *folder_sink(folder.path()), options);
    EXPECT_TRUE(folder.files() == expected);
  }
}

TEST(Sinks, AModelReplacesItsNamesakeWithItsDataFiles) {
  const Model model(memory_source(inline_model()), "a.onnx");
  MemorySink sink;
  quantize(model, sink, {.modes = {Mode::kQ4}, .max_file_size = 5000});
  EXPECT_THAT(sink.files(), Contains(Key("a_q4.onnx_data")));
  quantize(model, sink, {.modes = {Mode::kQ4}, .save_recipe = "recipe.json"});
  EXPECT_THAT(sink.files(), ElementsAre(Key("a_q4.onnx"), Key("recipe.json")));
  EXPECT_THAT(sink.files()["recipe.json"], HasSubstr("\"w\": \"q4"));
}

class FailingSource final : public Source {
 public:
  std::uint64_t size() const override { return bytes_->size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (out.size() > 10'000) throw Error(Error::Kind::kIo, "the line is down");
    bytes_->read(offset, out);
  }

 private:
  SourcePtr bytes_ = memory_source(weight_bytes());
};

TEST(Sinks, AFailedRunAndADryRunLeaveNothingForTheNextToCommit) {
  const Model failing(memory_source(external_model()), "bad.onnx", {{"w.bin", std::make_shared<FailingSource>()}});
  const Model good(memory_source(inline_model()));
  const TemporaryFolder folder;
  const std::unique_ptr<Sink> on_disk = folder_sink(folder.path());
  MemorySink memory;
  for (Sink* sink : std::array<Sink*, 2>{on_disk.get(), &memory}) {
    EXPECT_THAT(refusal_of([&] { optimize(failing, *sink); }, Error::Kind::kIo), HasSubstr("the line is down"));
    quantize(good, *sink, {.dry_run = true});
    optimize(good, *sink);
  }
  EXPECT_THAT(memory.files(), ElementsAre(Key("model.onnx")));
  EXPECT_TRUE(folder.files() == memory.files());
}

TEST(Sinks, AFolderSparesTheModelThatIsRead) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.put("model.onnx", inline_model());
  for (const Model& model : {Model(path), Model(file_source(path))}) {
    EXPECT_THAT(refusal_of([&] { optimize(model, *folder_sink(folder.path())); }), HasSubstr("overwrite the input"));
  }
  EXPECT_TRUE(folder.files() == (Files{{"model.onnx", inline_model()}}));
}

TEST(Sources, DataFilesAreFoundByTheirLocations) {
  const Model model(memory_source(external_model()), "model.onnx", {{"w.bin", memory_source(weight_bytes())}});
  EXPECT_THAT(inspect(model).data_files, ElementsAre("w.bin"));
  MemorySink sink;
  quantize(model, sink);
  EXPECT_TRUE(sink.files() == variants_on_disk({}));
}

TEST(Sources, RefusalsNameTheModelAndTheCause) {
  const auto open = [](const std::string& bytes, const std::map<std::string, SourcePtr>& data) {
    return refusal_of([&] { Model(memory_source(bytes), "m.onnx", data); });
  };
  EXPECT_THAT(open("<html>", {}), AllOf(HasSubstr("m.onnx: "), HasSubstr("HTML")));
  EXPECT_THAT(open(external_model(), {{"other", memory_source("")}}), AllOf(HasSubstr("w.bin"), HasSubstr("other")));
  EXPECT_THAT(open(external_model(), {{"w.bin", memory_source("abc")}}), HasSubstr("only 3 bytes"));

  const SourcePtr source = memory_source(inline_model());
  MemorySink sink;
  const auto usage = [](const auto& work) { return refusal_of(work, Error::Kind::kUsage); };
  EXPECT_THAT(usage([&] { Model(source, "../m.onnx"); }), HasSubstr("that of a file"));
  EXPECT_THAT(usage([&] { Model(SourcePtr(), "m.onnx"); }), HasSubstr("null"));
  EXPECT_THAT(usage([&] { quantize(Model(source), sink, {.output = "out"}); }), HasSubstr("leave both empty"));
  EXPECT_THAT(usage([&] { quantize(Model(source), sink, {.save_recipe = "a/r.json"}); }), HasSubstr("name of a file"));
}

}  // namespace
}  // namespace onnxq
