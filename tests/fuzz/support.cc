#include "support.h"

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <new>

#include "base/error.h"

namespace onnxq::fuzz {
namespace {

namespace fs = std::filesystem;

class Folder {
 public:
  Folder() {
    std::string pattern = fs::temp_directory_path() / "onnxq-fuzz-XXXXXX";
    require(::mkdtemp(pattern.data()) != nullptr, "a temporary folder can be made");
    path_ = pattern;
    std::ofstream data(path_ / "data.bin", std::ios::binary);
    for (int index = 0; index < 16384; ++index) {
      const float value = std::sin(static_cast<float>(index));
      data.write(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }
  ~Folder() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace

const fs::path& folder() {
  static const Folder kFolder;
  return kFolder.path();
}

fs::path put_file(std::string_view name, std::string_view bytes) {
  fs::path path = folder() / name;
  // Some file systems flush a file that is truncated and written again.
  fs::remove(path);
  require((std::ofstream(path, std::ios::binary) << bytes << std::flush).good(), "the input can be written");
  return path;
}

std::string as_safetensors(std::string_view header, std::string_view data) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(header).append(data);
}

void require(bool holds, std::string_view property) {
  if (holds) return;
  std::fputs(formatted("It is not true that {}\n", property).c_str(), stderr);
  std::abort();
}

void require_printable(std::string_view text) {
  if (const std::string safe = printable(text); safe != text) require(false, "this is printable: " + safe);
}

bool accepts(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    require(*error.what() != '\0', "an error has a message");
    require_printable(error.what());
    require_printable(error.hint());
    return false;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace onnxq::fuzz
