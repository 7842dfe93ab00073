#include "command_line.h"

#include <cerrno>
#include <new>

#include "arguments.h"
#include "base/text.h"
#include "platform/file.h"
#include "progress_bar.h"
#include "summaries.h"
#include "system.h"

namespace onnxq {
namespace {

template <typename Verb, typename Options, typename Report>
std::string run_with_progress(Report (*work)(const Options&), Verb command, const std::function<bool()>& interrupted) {
  Report report;
  {
    ProgressBar bar;
    command.options.progress = [&](const Progress& progress) {
      bar.update(progress);
      return !(interrupted && interrupted());
    };
    report = work(command.options);
  }
  write_text(stderr, warnings_text(report));
  return command.json ? to_json(report) + '\n' : summary_text(report);
}

// Returns what goes to standard output.
std::string run(const Command& command, const std::function<bool()>& interrupted) {
  if (const auto* to_quantize = std::get_if<QuantizeCommand>(&command)) {
    return run_with_progress(quantize, *to_quantize, interrupted);
  }
  if (const auto* to_optimize = std::get_if<OptimizeCommand>(&command)) {
    return run_with_progress(optimize, *to_optimize, interrupted);
  }
  if (const auto* to_inspect = std::get_if<InspectCommand>(&command)) {
    const InspectReport report = inspect(to_inspect->model);
    return to_inspect->json ? to_json(report) + '\n' : summary_text(report);
  }
  if (const auto* for_python = std::get_if<PythonCommand>(&command)) hand_over_to_python(for_python->arguments);
  return std::get<PrintCommand>(command).text;
}

void print_error(std::string_view message, std::string_view hint) {
  write_text(stderr, formatted("error: {}\n", printable(message)));
  if (!hint.empty()) write_text(stderr, formatted("hint:  {}\n", printable(hint)));
}

}  // namespace

int run_command_line(std::span<const std::string> arguments, const std::function<bool()>& interrupted) {
  try {
    const std::string output = run(parse_arguments(arguments), interrupted);
    if (!write_text(stdout, output)) fail_io("standard output", "write", errno);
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

}  // namespace onnxq
