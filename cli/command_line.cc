#include "command_line.h"

#include <cerrno>
#include <new>
#include <type_traits>

#include "arguments.h"
#include "base/error.h"
#include "checkpoint/unsupported.h"
#include "platform/file.h"
#include "platform/system_errors.h"
#include "progress_bar.h"
#include "repository/inputs.h"
#include "summaries.h"
#include "system.h"

namespace onnxq {
namespace {

template <typename Work, typename Verb>
std::string run_with_progress(const Work& work, Verb command, const std::function<bool()>& interrupted) {
  decltype(work(command.options)) report;
  {
    ProgressBar bar;
    command.options.progress = [&](const Progress& progress) {
      bar.update(progress);
      return !(interrupted && interrupted());
    };
    report = work(command.options);
  }
  write_text(stderr, warnings_text(report));
  if (command.json) return to_json(report) + '\n';
  std::string text = summary_text(report);
  if constexpr (std::is_same_v<decltype(report), QuantizeReport>) {
    if (!command.calibrate) text += calibration_hint(command.options, report);
  }
  return text;
}

[[noreturn]] void hand_over_to_calibrate(std::span<const std::string> arguments) {
  hand_over_to_python(arguments, "--calibrate", "verify");
}

std::string run_quantize(const QuantizeCommand& command, const std::function<bool()>& interrupted,
                         Calibrator* calibrator) {
  if (command.calibrate && calibrator == nullptr) hand_over_to_calibrate(command.arguments);
  const auto work = [&](const QuantizeOptions& options) {
    return command.calibrate ? quantize_calibrated(options, *command.calibrate, *calibrator) : quantize(options);
  };
  return run_with_progress(work, command, interrupted);
}

// Whether the Python package would do better: it takes a folder's own ONNX files, and can write a tokenizer.json.
bool prefers_python(const ConvertOptions& options) {
  return lacks_tokenizer_json(options.input) || (options.task.empty() && !find_models(options.input).models.empty());
}

std::string run_convert(const ConvertCommand& command, const std::function<bool()>& interrupted) {
  if (command.calibrate) hand_over_to_calibrate(command.arguments);
  const std::filesystem::path& model = command.options.input;
  if ((command.needs_python || with_system_errors([&] { return prefers_python(command.options); })) &&
      python_has_package())
    hand_over_to_python(command.arguments);
  if (std::error_code ignored; !std::filesystem::is_directory(model, ignored)) {
    fail_input(formatted("{} is not a folder, and downloading needs the onnxq Python package", printable_path(model)),
               "check the path; or install the package from the onnxq source folder: python3 -m pip install '.[hub]'");
  }
  if (command.needs_python) hand_over_to_python(command.arguments);
  try {
    return run_with_progress(convert, command, interrupted);
  } catch (const Unsupported& unsupported) {
    if (python_has_package()) hand_over_to_python(command.arguments);
    fail_input(unsupported.what(),
               "the exporter takes more models; install it from the onnxq source folder: python3 -m pip install "
               "'.[convert]'. For ONNX files, use `onnxq quantize`");
  }
}

// Returns what goes to standard output.
std::string run(const Command& command, const std::function<bool()>& interrupted, Calibrator* calibrator) {
  if (const auto* to_quantize = std::get_if<QuantizeCommand>(&command)) {
    return run_quantize(*to_quantize, interrupted, calibrator);
  }
  if (const auto* to_optimize = std::get_if<OptimizeCommand>(&command)) {
    return run_with_progress([](const OptimizeOptions& options) { return optimize(options); }, *to_optimize,
                             interrupted);
  }
  if (const auto* to_inspect = std::get_if<InspectCommand>(&command)) {
    const InspectReport report = inspect(to_inspect->model);
    return to_inspect->json ? to_json(report) + '\n' : summary_text(report);
  }
  if (const auto* to_convert = std::get_if<ConvertCommand>(&command)) return run_convert(*to_convert, interrupted);
  if (const auto* for_python = std::get_if<PythonCommand>(&command)) hand_over_to_python(for_python->arguments);
  return std::get<PrintCommand>(command).text;
}

void print_error(std::string_view message, std::string_view hint) {
  write_text(stderr, formatted("error: {}\n", printable(message)));
  if (!hint.empty()) write_text(stderr, formatted("hint:  {}\n", printable(hint)));
}

int exit_status(const std::function<std::string()>& work) {
  try {
    if (!write_text(stdout, work())) fail_io("standard output", "write", errno);
    return 0;
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::kCancelled) {
      write_text(stderr, "interrupted: nothing was written\n");
      return kExitInterrupted;
    }
    print_error(error.what(), error.hint());
    return error.kind() == Error::Kind::kUsage ? kExitUsage : kExitFailure;
  } catch (const std::bad_alloc&) {
    print_error("out of memory", "lower --memory or --threads, or write fewer --modes at a time");
  } catch (const std::exception& error) {
    print_error(formatted("internal error: {}", error.what()), "this is a fault in onnxq; please report it");
  }
  return kExitFailure;
}

}  // namespace

int run_command_line(std::span<const std::string> arguments, const std::function<bool()>& interrupted,
                     Calibrator* calibrator) {
  return exit_status([&] { return run(parse_arguments(arguments), interrupted, calibrator); });
}

BuildOutcome run_build(std::span<const std::string> arguments, const std::string& base_model,
                       const FileTexts& more_files, const std::function<bool()>& interrupted, Calibrator& calibrator) {
  ConvertCommand command;
  const int status = exit_status([&] {
    command = std::get<ConvertCommand>(parse_arguments(arguments));
    return std::string();
  });
  if (status != 0) return {.status = status};
  command.options.base_model = base_model;
  command.options.more_files = more_files;
  return run_build(command, interrupted, calibrator);
}

BuildOutcome run_build(const ConvertCommand& command, const std::function<bool()>& interrupted,
                       Calibrator& calibrator) {
  BuildOutcome outcome;
  outcome.status = exit_status([&] {
    const auto work = [&](const ConvertOptions& options) {
      return command.calibrate ? convert_calibrated(options, *command.calibrate, calibrator) : convert(options);
    };
    try {
      return run_with_progress(work, command, interrupted);
    } catch (const Unsupported& unsupported) {
      outcome.objection = unsupported.what();
      return std::string();
    }
  });
  return outcome;
}

}  // namespace onnxq
