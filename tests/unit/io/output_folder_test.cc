#include "io/output_folder.h"

#include "testing.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class OutputFolderTest : public testing::Test {
 protected:
  void put(const Files& files) {
    for (const auto& [name, content] : files) temporary.put(name, content);
  }

  static void stage(OutputFolder& folder, std::string_view graph, const std::vector<std::string>& data) {
    constexpr std::string_view kBridge = "bridge";
    std::vector<std::uint64_t> sizes;
    sizes.reserve(data.size());
    for (const std::string& bytes : data) sizes.push_back(bytes.size());
    const auto staged = folder.stage_model("m.onnx", graph.size(), sizes, data.empty() ? 0 : kBridge.size());
    staged.model->write(0, std::as_bytes(std::span(graph)));
    for (std::size_t i = 0; i < data.size(); ++i) staged.data[i]->write(0, std::as_bytes(std::span(data[i])));
    if (!data.empty()) staged.bridge->write(0, std::as_bytes(std::span(kBridge)));
  }

  TemporaryFolder temporary;
  Workers workers{1, 0};
  Files old_model = {{"m.onnx", "old"}, {"m.onnx_data", "a"}, {"m.onnx_data_1", "b"}, {"m.onnx_data_2", "c"}};
  Files new_model = {{"m.onnx", "new"}, {"m.onnx_data", "A"}, {"m.onnx_data_1", "B"}};
};

TEST_F(OutputFolderTest, ChangesNothingUnlessPublished) {
  put(old_model);
  {
    OutputFolder folder(temporary.path(), workers);
    stage(folder, "new", {"A", "B"});
    folder.stage_text("config.json", "{}");
    folder.close_staged();
    EXPECT_THAT(temporary.files(), testing::IsSupersetOf(old_model));
  }
  EXPECT_EQ(temporary.files(), old_model);
}

TEST_F(OutputFolderTest, RemovesTheFoldersThatItCreatedInVain) {
  OutputFolder(temporary.path() / "a" / "b", workers).stage_text("config.json", "{}");
  EXPECT_TRUE(fs::is_empty(temporary.path()));
}

TEST_F(OutputFolderTest, LeavesOnlyTheDataFilesOfTheNewModel) {
  put(old_model);
  OutputFolder folder(temporary.path(), workers);
  stage(folder, "new", {"A", "B"});
  folder.commit();
  EXPECT_EQ(temporary.files(), new_model);
  EXPECT_EQ(fs::hard_link_count(temporary.path() / "m.onnx_data"), 1);  // The reader refuses more.

  stage(folder, "whole", {});
  folder.commit();
  EXPECT_EQ(temporary.files(), (Files{{"m.onnx", "whole"}}));
}

TEST_F(OutputFolderTest, StartsAfreshWhenANameIsStagedAgain) {
  OutputFolder folder(temporary.path(), workers);
  stage(folder, "first try", {"1", "2", "3"});
  stage(folder, "new", {"A", "B"});
  folder.commit();
  EXPECT_EQ(temporary.files(), new_model);
}

TEST_F(OutputFolderTest, ReplacesALinkAndNotWhatItLeadsTo) {
  const TemporaryFolder elsewhere;
  const fs::path precious = elsewhere.put("precious", "kept");
#ifndef _WIN32  // There it takes a privilege to make a symbolic link, and Wine makes none.
  fs::create_symlink(precious, temporary.path() / "m.onnx");
  fs::create_symlink(precious, temporary.path() / ".onnxq-new-m.onnx");
#endif
  fs::create_hard_link(precious, temporary.path() / "m.onnx_data");
  OutputFolder folder(temporary.path(), workers);
  stage(folder, "new", {"A", "B"});
  folder.commit();
  EXPECT_EQ(temporary.files(), new_model);
  EXPECT_EQ(elsewhere.files(), (Files{{"precious", "kept"}}));
}

#ifdef _WIN32
TEST_F(OutputFolderTest, PublishesNothingWhileAFileIsHeldOpen) {
  for (const std::string held : {"m.onnx", "m.onnx_data_2"}) {
    put(old_model);
    {
      const std::ifstream holder(temporary.path() / held);
      OutputFolder folder(temporary.path(), workers);
      folder.stage_text("config.json", "{}");
      stage(folder, "new", {"A", "B"});
      EXPECT_THAT(refusal_of([&] { folder.commit(); }, Error::Kind::kIo),
                  HasSubstr(held + ": cannot replace: another program has the file open / close"));
    }
    EXPECT_EQ(temporary.files(), old_model);
  }
}

TEST_F(OutputFolderTest, TakesNoWindowsPathForAName) {
  for (const char* name : {R"(..\m.onnx)", "C:m.onnx", "m.onnx:stream"}) EXPECT_FALSE(is_file_name(name)) << name;
}
#endif

TEST_F(OutputFolderTest, TakesLongPathsInAnyScript) {
  const std::string name = "模型 модель 🤗";
  const fs::path deep = temporary.path() / std::string(150, 'a') / name / std::string(150, 'b');
  for (const char* graph : {"old", "new"}) {
    OutputFolder folder(deep, workers);
    stage(folder, graph, {"A"});
    folder.commit();
  }
  EXPECT_EQ(read_small_file(deep / "m.onnx", 3), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(deep), {}), 2);
  EXPECT_EQ(deep.parent_path().filename().u32string(), U"模型 модель 🤗");
  EXPECT_EQ(deep.parent_path().filename().string(), name);
}

TEST_F(OutputFolderTest, KnowsWhichFilesPublishingWouldTake) {
  put(old_model);
  OutputFolder folder(temporary.path(), workers);
  stage(folder, "new", {"A"});
  for (const auto& file : old_model) {
    EXPECT_THAT(refusal_of([&] { folder.check_spares(temporary.path() / file.first); }), HasSubstr("would overwrite"));
  }
  EXPECT_EQ(refusal_of([&] { folder.check_spares(temporary.put("other.onnx", "x")); }), "accepted");
}

TEST_F(OutputFolderTest, RefusesToReplaceAFolderBeforeAnyWork) {
  fs::create_directory(temporary.path() / "m.onnx_data");
  OutputFolder folder(temporary.path(), workers);
  EXPECT_THAT(refusal_of([&] { stage(folder, "new", {"A"}); }, Error::Kind::kIo), HasSubstr("m.onnx_data"));
}

TEST_F(OutputFolderTest, WaitsForAnotherRunAndLeavesItsFilesAlone) {
  OutputFolder first(temporary.path(), workers);
  stage(first, "new", {"A", "B"});
  Workers impatient(1, 0, [](std::uint64_t, std::uint64_t) { return false; });
  EXPECT_THAT(refusal_of([&] { OutputFolder(temporary.path(), impatient); }, Error::Kind::kCancelled),
              HasSubstr("interrupted"));
  first.commit();
  EXPECT_EQ(temporary.files(), new_model);
}

TEST_F(OutputFolderTest, RecoversFromAKillAfterEachStepOfPublishing) {
  enum class Verb : std::uint8_t { kMove, kLink, kRemove };
  struct Step {
    Verb verb;
    std::string from;
    std::string to;
  };
  const std::vector<Step> steps = {
      {Verb::kMove, ".onnxq-new-m.onnx", ".onnxq-commit-m.onnx"},
      {Verb::kMove, ".onnxq-bridge-m.onnx", "m.onnx"},
      {Verb::kRemove, "m.onnx_data_2"},
      {Verb::kRemove, "m.onnx_data_1"},
      {Verb::kRemove, "m.onnx_data"},
      {Verb::kLink, ".onnxq-new-m.onnx_data_1", "m.onnx_data_1"},
      {Verb::kLink, ".onnxq-new-m.onnx_data", "m.onnx_data"},
      {Verb::kMove, ".onnxq-commit-m.onnx", "m.onnx"},
      {Verb::kRemove, ".onnxq-new-m.onnx_data"},
      {Verb::kRemove, ".onnxq-new-m.onnx_data_1"},
  };
  Files staged;
  {
    OutputFolder folder(temporary.path(), workers);
    stage(folder, "new", {"A", "B"});
    staged = temporary.files();
  }
  for (std::size_t done = 0; done <= steps.size(); ++done) {
    put(old_model);
    put(staged);
    for (const Step& step : std::span(steps).first(done)) {
      const fs::path from = temporary.path() / step.from;
      if (step.verb == Verb::kMove) fs::rename(from, temporary.path() / step.to);
      if (step.verb == Verb::kLink) fs::create_hard_link(from, temporary.path() / step.to);
      if (step.verb == Verb::kRemove) fs::remove(from);
    }
    const OutputFolder next_run(temporary.path(), workers);
    EXPECT_EQ(temporary.files(), done == 0 ? old_model : new_model) << "after step " << done;
  }
}

// Where there are no hard links, the data files are moved one by one.
TEST_F(OutputFolderTest, RecoversFromAKillBetweenTwoMovesOfData) {
  for (const char* first : {".onnxq-new-m.onnx_data", "m.onnx_data"}) {
    fs::remove(temporary.path() / "m.onnx_data");
    put({{"m.onnx", "bridge"}, {".onnxq-commit-m.onnx", "new"}, {first, "A"}, {"m.onnx_data_1", "B"}});
    const OutputFolder next_run(temporary.path(), workers);
    EXPECT_EQ(temporary.files(), new_model) << first;
  }
}

}  // namespace
}  // namespace onnxq
