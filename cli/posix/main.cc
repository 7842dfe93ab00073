#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <string>
#include <vector>

#include "command_line.h"

namespace {

std::atomic<int> received_signal = 0;

// The first signal asks the run to stop and clean up. A second one of its kind kills at once.
void cancel_on(int number) {
  struct sigaction action = {};
  if (sigaction(number, nullptr, &action) != 0 || action.sa_handler == SIG_IGN) return;  // As under nohup.
  action.sa_handler = [](int received) { received_signal = received; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  sigaction(number, &action, nullptr);
}

// A model may keep each weight in a file of its own, and all of them are open while it is written.
void allow_many_open_files() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, rlim_t{1} << 20U));
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int main(int argc, char** argv) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) cancel_on(number);
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));  // So that a file over `ulimit -f` is an error with a message.
  allow_many_open_files();

  const std::vector<std::string> arguments(argv + std::min(argc, 1), argv + argc);
  const int status = onnxq::run_command_line(arguments, [] { return received_signal != 0; });
  // A shell stops a script or a loop only if the command died of the signal.
  if (status == onnxq::kExitInterrupted) static_cast<void>(std::raise(received_signal));
  return status;
}
