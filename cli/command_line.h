#pragma once

#include <functional>
#include <span>
#include <string>

namespace onnxq {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInterrupted = 130;

// Runs the `onnxq` command on the arguments after the program's name, and returns its exit status. Writes to the C
// streams stdout and stderr. `interrupted` is asked now and then on the calling thread; true cancels the run.
int run_command_line(std::span<const std::string> arguments, const std::function<bool()>& interrupted);

}  // namespace onnxq
