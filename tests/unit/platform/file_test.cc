#include "platform/file.h"

#include <chrono>

#include "testing.h"

namespace onnxq {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

TEST(File, IsWrittenAndReadInAnyOrder) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  OutputFile file(path, 6, path);
  file.write(4, std::as_bytes(std::span(std::string_view("\n\x1a"))));
  file.write(1, std::as_bytes(std::span(std::string_view("a\r"))));
  file.close();
  EXPECT_EQ(read_small_file(path, 6), std::string("\0a\r\0\n\x1a", 6));
}

TEST(File, IsNotCreatedOverAnother) {
  const TemporaryFolder folder;
  const fs::path path = folder.put("file", "kept");
  EXPECT_THAT(refusal_of([&] { OutputFile(path, 1, "shown"); }, Error::Kind::kIo), HasSubstr("shown: cannot create"));
  EXPECT_EQ(read_small_file(path, 4), "kept");
}

TEST(File, SaysThatItIsMissing) {
  const TemporaryFolder folder;
  EXPECT_THAT(refusal_of([&] { InputFile(folder.path() / "absent"); }, Error::Kind::kIo),
              HasSubstr("absent: cannot open: No such file or directory / check the path"));
}

TEST(File, NoticesAChangeWhileItIsOpen) {
  const TemporaryFolder folder;
  const fs::path path = folder.put("file", "1234");
  const InputFile file(path);
  file.check_unchanged();
  fs::last_write_time(path, fs::last_write_time(path) + std::chrono::hours(1));
  EXPECT_THAT(refusal_of([&] { file.check_unchanged(); }, Error::Kind::kIo), HasSubstr("changed"));
  fs::resize_file(path, 2);
  std::vector<std::byte> bytes(4);
  EXPECT_THAT(refusal_of([&] { file.read(0, bytes); }, Error::Kind::kIo), HasSubstr("shrank"));
}

}  // namespace
}  // namespace onnxq
