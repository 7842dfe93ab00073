#include <windows.h>

#include <shellapi.h>

#include <atomic>
#include <filesystem>
#include <string>
#include <vector>

#include "command_line.h"

namespace {

std::atomic<bool> is_interrupted = false;

// The first Ctrl+C asks the run to stop and clean up. A second one, or the closing of the console, kills at once.
BOOL WINAPI on_console_event(DWORD event) {
  return (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) && !is_interrupted.exchange(true);
}

// Those of main() have lost the letters that the system's code page lacks.
std::vector<std::string> utf8_arguments() {
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments;
  for (int index = 1; index < count; ++index) arguments.push_back(std::filesystem::path(words[index]).string());
  LocalFree(static_cast<void*>(words));
  return arguments;
}

}  // namespace

int main() {
  SetConsoleCtrlHandler(on_console_event, TRUE);
  return onnxq::run_command_line(utf8_arguments(), [] { return is_interrupted.load(); });
}
