// What the fuzzers share: a folder to work in, and ways to state a property.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace onnxq::fuzz {

inline std::string_view as_text(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// This process's own folder. It holds data.bin, 64 kB of small floats for external tensors to point at.
const std::filesystem::path& folder();
// Writes a file into that folder and returns its path.
std::filesystem::path put_file(std::string_view name, std::string_view bytes);

std::string as_safetensors(std::string_view header, std::string_view data);

// Aborts, which makes libFuzzer save the input, unless `holds`.
void require(bool holds, std::string_view property);
// For text that reaches a terminal.
void require_printable(std::string_view text);

// False if `work` refuses its input as the library may: by an Error with a printable message, or by std::bad_alloc.
// Any other exception ends the process, as does a refusal outside this function.
bool accepts(const std::function<void()>& work);

}  // namespace onnxq::fuzz
