// Preloaded into onnxq by test_faults.py, to cause a fault at an exact moment.
//
//   SHIM_CALLS   which calls to count: any of "allocate", "write" and "publish" (renames, links and removals)
//   SHIM_AT      the number of the first call to disturb, from 1
//   SHIM_ACTION  "full" fails that call and all later ones with ENOSPC; "kill", "interrupt", "terminate" and "stop"
//                send that signal; "shrink" truncates the file SHIM_FILE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_long counted;

// Acts if this call's turn has come. Returns true if the call must fail.
static bool disturb(const char* kind) {
  if (!strstr(getenv("SHIM_CALLS"), kind)) return false;
  const long number = ++counted;
  const long first = atol(getenv("SHIM_AT"));
  const char* action = getenv("SHIM_ACTION");
  if (!strcmp(action, "full")) return number >= first;
  if (number != first) return false;
  if (!strcmp(action, "kill")) kill(getpid(), SIGKILL);
  if (!strcmp(action, "stop")) kill(getpid(), SIGSTOP);
  if (!strcmp(action, "interrupt")) raise(SIGINT);
  if (!strcmp(action, "terminate")) raise(SIGTERM);
  if (!strcmp(action, "shrink") && truncate(getenv("SHIM_FILE"), 1000) != 0) abort();
  return false;
}

#define WRAP(kind, type, failure, name, parameters, arguments)    \
  type name parameters {                                          \
    if (disturb(kind)) {                                          \
      errno = ENOSPC;                                             \
      return failure;                                             \
    }                                                             \
    return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))arguments; \
  }

// clang-format off
WRAP("write", ssize_t, -1, pwrite, (int fd, const void* data, size_t size, off_t at), (fd, data, size, at))
WRAP("write", ssize_t, -1, pwrite64, (int fd, const void* data, size_t size, off64_t at), (fd, data, size, at))
WRAP("allocate", int, -1, fallocate, (int fd, int mode, off_t at, off_t size), (fd, mode, at, size))
WRAP("allocate", int, -1, fallocate64, (int fd, int mode, off64_t at, off64_t size), (fd, mode, at, size))
WRAP("allocate", int, ENOSPC, posix_fallocate, (int fd, off_t at, off_t size), (fd, at, size))
WRAP("allocate", int, ENOSPC, posix_fallocate64, (int fd, off64_t at, off64_t size), (fd, at, size))
WRAP("publish", int, -1, rename, (const char* from, const char* to), (from, to))
WRAP("publish", int, -1, renameat, (int a, const char* from, int b, const char* to), (a, from, b, to))
WRAP("publish", int, -1, renameat2, (int a, const char* from, int b, const char* to, unsigned how), (a, from, b, to, how))
WRAP("publish", int, -1, link, (const char* from, const char* to), (from, to))
WRAP("publish", int, -1, linkat, (int a, const char* from, int b, const char* to, int how), (a, from, b, to, how))
WRAP("publish", int, -1, unlink, (const char* path), (path))
WRAP("publish", int, -1, unlinkat, (int folder, const char* path, int how), (folder, path, how))
WRAP("publish", int, -1, remove, (const char* path), (path))
// clang-format on
