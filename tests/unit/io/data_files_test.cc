#include "io/data_files.h"

#include <sys/stat.h>

#include "testing.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class DataFilesTest : public testing::Test {
 protected:
  std::string refusal(const std::string& location) {
    return refusal_of([&] { files.open(location); });
  }

  TemporaryFolder temporary;
  // Its folder's name begins like that of the model's.
  fs::path outside = temporary.put("model-2/other", "not the model's");
  fs::path folder = temporary.path() / "model";
  DataFiles files{temporary.put("model/m.onnx", "graph")};
};

TEST_F(DataFilesTest, OpensAFileOnceHoweverItIsNamed) {
  temporary.put("model/weights/data", "12345");
  const auto file = files.open("weights/data");
  EXPECT_EQ(file->size(), 5);
  for (const char* location : {"weights/data", "./weights//data"}) EXPECT_EQ(files.open(location), file);
}

TEST_F(DataFilesTest, RefusesALocationThatIsSpelledToLeave) {
  EXPECT_THAT(refusal("../model-2/other"), HasSubstr("uses \"..\""));
  EXPECT_THAT(refusal("a/../../model-2/other"), HasSubstr("uses \"..\""));
  EXPECT_THAT(refusal(outside.string()), HasSubstr("absolute path"));
  EXPECT_THAT(refusal(""), HasSubstr("not a file name"));
  EXPECT_THAT(refusal(std::string("m.onnx\0x", 8)), HasSubstr("not a file name"));
}

TEST_F(DataFilesTest, RefusesAHardLink) {
  fs::create_hard_link(outside, folder / "hard");
  EXPECT_THAT(refusal("hard"), HasSubstr("hard link"));
}

TEST_F(DataFilesTest, RefusesWhatIsNoFile) {
  EXPECT_THAT(refusal("absent"), HasSubstr("\"absent\" is missing"));
  EXPECT_THAT(refusal("."), HasSubstr("not a regular file"));
}

#ifdef _WIN32

TEST_F(DataFilesTest, KnowsWindowsWaysToLeave) {
  EXPECT_THAT(refusal(R"(..\model-2\other)"), HasSubstr("uses \"..\""));
  for (const char* location : {"C:other", R"(\other)"}) EXPECT_THAT(refusal(location), HasSubstr("absolute path"));
}

#else  // On Windows it takes a privilege to make a symbolic link, and Wine makes none.

TEST_F(DataFilesTest, FollowsALinkWithinTheFolder) {
  temporary.put("model/weights/data", "12345");
  fs::create_symlink("weights/data", folder / "link");
  EXPECT_EQ(files.open("link"), files.open("weights/data"));
}

TEST_F(DataFilesTest, RefusesLinksToElsewhere) {
  fs::create_symlink(outside, folder / "soft");
  fs::create_directory_symlink(outside.parent_path(), folder / "through");
  EXPECT_THAT(refusal("soft"), HasSubstr("symbolic link"));
  EXPECT_THAT(refusal("through/other"), HasSubstr("symbolic link"));
}

TEST_F(DataFilesTest, RefusesALoopAndAPipe) {
  fs::create_symlink("loop", folder / "loop");
  ASSERT_EQ(::mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(refusal("loop"), HasSubstr("\"loop\" is missing"));
  EXPECT_THAT(refusal("pipe"), HasSubstr("not a regular file"));
}

TEST_F(DataFilesTest, FollowsTheHuggingFaceCacheWithinOneRepository) {
  const fs::path snapshot = temporary.path() / "models--a/snapshots/abc/onnx";
  fs::create_directories(snapshot);
  fs::create_symlink(temporary.put("models--a/blobs/1", "graph"), snapshot / "m.onnx");
  fs::create_symlink(temporary.put("models--a/blobs/2", "data"), snapshot / "own");
  fs::create_symlink(temporary.put("models--b/blobs/3", "data"), snapshot / "foreign");
  files = DataFiles(snapshot / "m.onnx");
  EXPECT_EQ(files.open("own")->size(), 4);
  EXPECT_THAT(refusal("foreign"), HasSubstr("symbolic link"));
}

TEST_F(DataFilesTest, FollowsARepositorysBlobsIntoTheCachesSharedOnesAndNoFurther) {
  const fs::path repository = temporary.path() / "hub/models--a";
  const fs::path snapshot = repository / "snapshots/abc/onnx";
  fs::create_directories(snapshot);
  fs::create_directories(repository / "blobs");
  const auto link_through_blobs = [&](const std::string& name, const fs::path& target) {
    fs::create_symlink(fs::relative(target, repository / "blobs"), repository / "blobs" / name);
    fs::create_symlink("../../../blobs/" + name, snapshot / name);
  };
  link_through_blobs("m.onnx", temporary.put("hub/blobs/aa/aa11", "graph"));
  link_through_blobs("own", temporary.put("hub/blobs/bb/bb22", "data"));
  link_through_blobs("astray", outside);
  link_through_blobs("other-cache", temporary.put("elsewhere/blobs/cc/cc33", "data"));
  fs::create_symlink(temporary.put("hub/blobs/dd/dd44", "data"), snapshot / "not-ours");
  files = DataFiles(snapshot / "m.onnx");
  EXPECT_EQ(files.open("own")->size(), 4);
  for (const char* location : {"astray", "other-cache", "not-ours"}) {
    EXPECT_THAT(refusal(location), HasSubstr("symbolic link"));
  }
}

TEST_F(DataFilesTest, FollowsAModelAndItsDataThatWereLinkedTogether) {
  fs::create_symlink(temporary.put("store/linked.onnx", "graph"), folder / "linked.onnx");
  fs::create_symlink(temporary.put("store/data", "data"), folder / "data");
  EXPECT_THAT(refusal("data"), HasSubstr("symbolic link"));
  EXPECT_EQ(DataFiles(folder / "linked.onnx").open("data")->size(), 4);
}

#endif

}  // namespace
}  // namespace onnxq
