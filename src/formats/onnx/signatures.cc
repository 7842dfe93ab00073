#include "formats/onnx/signatures.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <string_view>

#include "base/error.h"

namespace onnxq {
namespace {

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view what;
  const char* hint;
};

constexpr const char* kExportHint = "onnxq reads ONNX models; `onnxq convert` makes them from a Hugging Face model";

constexpr auto kFormats = std::to_array<Signature>({
    {0, "GGUF", "a GGUF file", kExportHint},
    {4, "ORTM", "an ORT format (.ort) model", "quantize the .onnx file that it was made from, then convert that"},
    {4, "TFL3", "a TensorFlow Lite model", kExportHint},
    {0, "PK\x03\x04", "a zip archive or a PyTorch checkpoint", kExportHint},
    {0, "\x1f\x8b", "a gzip archive", "unpack it first"},
    {0, "\x89HDF", "an HDF5 file", kExportHint},
    // The high bytes of the header's length, then the header.
    {4, std::string_view("\0\0\0\0{", 5), "a safetensors file", kExportHint},
});

std::string head_of(const NamedSource& file) {
  std::string head(std::min<std::uint64_t>(file.size(), 256), '\0');
  file.read(0, std::as_writable_bytes(std::span(head)));
  return head;
}

// The start of the file in lower case, without a byte order mark and white space.
std::string text_of(const NamedSource& file) {
  std::string text = head_of(file);
  text.erase(0, text.find_first_not_of("\xEF\xBB\xBF \t\r\n"));
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

void reject_placeholder(const NamedSource& file, std::string_view subject) {
  const std::string text = text_of(file);
  if (text.starts_with("version https://git-lfs")) {
    fail_input(formatted("{} is a Git LFS pointer, not the file that it stands for", subject),
               "run `git lfs pull` in the repository, or download the file itself");
  }
  if (text.starts_with("<!doctype") || text.starts_with("<html") || text.starts_with("<?xml")) {
    fail_input(formatted("{} is an HTML or XML page, probably the error page of a failed download", subject),
               "download it again; on Hugging Face the address has /resolve/ in it, not /blob/");
  }
}

}  // namespace

void reject_other_formats(const NamedSource& file) {
  if (file.size() == 0) fail_input("the file is empty", "download or export it again");
  reject_placeholder(file, "this");
  const std::string head = head_of(file);
  for (const Signature& format : kFormats) {
    if (head.size() > format.offset && std::string_view(head).substr(format.offset).starts_with(format.magic)) {
      fail_input(formatted("this is {}, not an ONNX model", format.what), format.hint);
    }
  }
  if (head.starts_with('{')) fail_input("this is a JSON file, not an ONNX model", "name the .onnx file or its folder");
}

void reject_placeholders(const NamedSource& file) {
  reject_placeholder(file, formatted("the data file {}", quote(file.path().filename().string())));
}

}  // namespace onnxq
