#include "system.h"

#include <io.h>
#include <windows.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "platform/file.h"

namespace onnxq {
namespace {

HANDLE handle_of(std::FILE* stream) { return reinterpret_cast<HANDLE>(_get_osfhandle(_fileno(stream))); }

std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, result.data(), size));
  return result;
}

// A program gets one line and splits it itself. Backslashes escape only where a quote follows them.
std::string command_line(const std::vector<std::string>& words) {
  std::string line;
  for (const std::string& word : words) {
    line += line.empty() ? "\"" : " \"";
    std::size_t backslashes = 0;
    for (const char letter : word) {
      if (letter == '"') line.append(backslashes + 1, '\\');
      backslashes = letter == '\\' ? backslashes + 1 : 0;
      line += letter;
    }
    line.append(backslashes, '\\') += '"';
  }
  return line;
}

// The exit status, or nothing if the program did not start.
std::optional<DWORD> run_program(const std::vector<std::string>& words, bool is_silent) {
  // Else Windows looks for it in the current folder, which may be a repository that a stranger wrote.
  SetEnvironmentVariableW(L"NoDefaultCurrentDirectoryInExePath", L"1");
  STARTUPINFOW start = {.cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES};
  if (!is_silent) {
    start.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    start.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    start.hStdError = GetStdHandle(STD_ERROR_HANDLE);
  }
  PROCESS_INFORMATION child = {};
  if (!CreateProcessW(nullptr, wide(command_line(words)).data(), nullptr, nullptr, TRUE,
                      is_silent ? CREATE_NO_WINDOW : 0, nullptr, nullptr, &start, &child)) {
    return std::nullopt;
  }
  DWORD status = 1;
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &status);
  CloseHandle(child.hThread);
  CloseHandle(child.hProcess);
  return status;
}

}  // namespace

bool python_has_package() {
  // Else Python imports from the current folder.
  SetEnvironmentVariableW(L"PYTHONSAFEPATH", L"1");
  return run_program({kPython, "-c", "import onnxq.cli"}, true) == 0U;
}

// A console takes UTF-16 whatever its code page. A file or a pipe gets the same bytes as on other systems.
bool write_text(std::FILE* stream, std::string_view text) {
  if (text.empty()) return true;
  const HANDLE handle = handle_of(stream);
  DWORD count = 0;
  if (DWORD mode = 0; GetConsoleMode(handle, &mode)) {
    const std::wstring units = wide(text);
    if (WriteConsoleW(handle, units.data(), static_cast<DWORD>(units.size()), &count, nullptr)) return true;
  } else if (WriteFile(handle, text.data(), static_cast<DWORD>(text.size()), &count, nullptr) && count == text.size()) {
    return true;
  }
  const DWORD code = GetLastError();
  errno = code == ERROR_DISK_FULL ? ENOSPC : code == ERROR_NO_DATA || code == ERROR_BROKEN_PIPE ? EPIPE : EIO;
  return false;
}

bool is_capable_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) &&
         SetConsoleMode(handle_of(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

// Windows cannot replace a process, so this one waits. Ctrl+C reaches both.
void become(std::vector<std::string> words) {
  const std::optional<DWORD> status = run_program(words, false);
  if (!status) fail_io(words.front(), "start it", ENOENT);
  std::exit(static_cast<int>(*status));
}

}  // namespace onnxq
