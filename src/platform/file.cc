// What is the same on every system. The rest of file.h is in posix/ and win32/.
#include "platform/file.h"

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace onnxq {
namespace {

std::string hint_for(int code) {
  switch (code) {
    case ENOSPC:
#ifdef EDQUOT
    case EDQUOT:
#endif
      return "the disk is full; free some space, ask for fewer modes, or choose another folder with -o";
    case EFBIG:
      return "the system limits the size of files; raise the limit, or split the output with --max-file-size";
    case EACCES:
    case EPERM:
    case EROFS:
      return "check the permissions; -o chooses another folder for the output";
    case EMFILE:
      return "raise the limit of open files (ulimit -n)";
    case ENOENT:
      return "check the path";
    default:
      return {};
  }
}

}  // namespace

void fail_io(const std::filesystem::path& path, std::string_view action, int code) {
  throw Error(Error::Kind::kIo,
              formatted("{}: cannot {}: {}", printable_path(path), action, std::generic_category().message(code)),
              hint_for(code));
}

void InputFile::fail_changed(std::string_view how) const {
  throw Error(Error::Kind::kIo, formatted("{}: the file {} while it was being read", printable_path(path_), how),
              "wait until whatever writes it has finished, then run onnxq again");
}

void InputFile::fail_irregular() const {
  fail_input(formatted("{}: not a regular file", printable_path(path_)), "name a file, not a folder, pipe or device");
}

std::string read_small_file(const std::filesystem::path& path, std::uint64_t limit) {
  const InputFile file(path);
  if (file.size() > limit) {
    fail_input(formatted("{}: the file has {}, and the limit for its kind is {}", printable_path(path),
                         human_bytes(file.size()), human_bytes(limit)),
               "check that this is the file you meant");
  }
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return text;
}

}  // namespace onnxq
