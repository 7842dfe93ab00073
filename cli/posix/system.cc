#include "system.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

#include "platform/file.h"

extern char** environ;

namespace onnxq {
namespace {

// The null-terminated array that exec takes. It points into `words`.
std::vector<char*> c_strings(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

bool python_has_package() {
  // Else Python imports from the current folder, which may be a repository that a stranger wrote.
  setenv("PYTHONSAFEPATH", "1", 1);
  std::vector<std::string> words = {kPython, "-c", "import onnxq.cli"};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawnp(&child, kPython, &actions, nullptr, c_strings(words).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return false;
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return false;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

bool write_text(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0;
}

bool is_capable_terminal(std::FILE* stream) {
  const char* terminal = std::getenv("TERM");
  return isatty(fileno(stream)) == 1 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

void become(std::vector<std::string> words) {
  const std::vector<char*> pointers = c_strings(words);
  execvp(pointers.front(), pointers.data());
  fail_io(words.front(), "start it", errno);
}

}  // namespace onnxq
