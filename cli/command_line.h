#pragma once

#include <functional>
#include <span>
#include <string>

#include "arguments.h"
#include "calibrating.h"
#include "repository/new_repository.h"

namespace onnxq {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitInterrupted = 130;

// Runs the `onnxq` command on the arguments after the program's name, and returns its exit status. Writes to the C
// streams stdout and stderr. `interrupted` is asked now and then on the calling thread; true cancels the run.
// Without a `calibrator`, --calibrate hands over to the Python package.
int run_command_line(std::span<const std::string> arguments, const std::function<bool()>& interrupted,
                     Calibrator* calibrator = nullptr);

struct BuildOutcome {
  int status = 0;
  std::string objection;  // If not empty, why onnxq does not build this checkpoint. Nothing was printed then.
};

// `onnxq convert` of a folder, for the Python package: it never hands over. The other two are ConvertOptions'.
BuildOutcome run_build(std::span<const std::string> arguments, const std::string& base_model,
                       const FileTexts& more_files, const std::function<bool()>& interrupted, Calibrator& calibrator);
// The same for a host that has parsed the arguments.
BuildOutcome run_build(const ConvertCommand& command, const std::function<bool()>& interrupted, Calibrator& calibrator);

}  // namespace onnxq
