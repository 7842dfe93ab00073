// What the command line asks of the operating system.
#pragma once

#include <cstdio>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnxq {

#ifdef _WIN32
inline constexpr const char* kPython = "python";
#else
inline constexpr const char* kPython = "python3";
#endif

// Writes and flushes. Returns false, with errno set, if the stream refused.
bool write_text(std::FILE* stream, std::string_view text);

// Whether the stream is a terminal that understands control sequences.
bool is_capable_terminal(std::FILE* stream);

// Runs a program of the PATH in place of this one, or throws. The first word is its name.
[[noreturn]] void become(std::vector<std::string> words);

bool python_has_package();
// Replaces this process with `python3 -m onnxq ARGUMENTS`, or throws an Error that says how to install the package.
[[noreturn]] void hand_over_to_python(std::span<const std::string> arguments);
// The same where only a flag needs the package, with the `extra` to install.
[[noreturn]] void hand_over_to_python(std::span<const std::string> arguments, std::string_view what,
                                      std::string_view extra);

}  // namespace onnxq
