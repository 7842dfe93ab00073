#!/bin/sh
# Usage: run.sh SECONDS|quick FUZZER...
# Runs fuzzers that `make fuzzers` has built. A quick run makes a fixed number of seeded tries, from the seeds alone.
set -eu
cd "$(dirname "$0")/../.."
length=$1
shift

export UBSAN_OPTIONS=print_stacktrace=1
# Recording a deep stack for every allocation would take most of the time.
export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=32

for fuzzer in "$@"; do
  corpus=build/fuzz/corpus/$fuzzer
  limit=-max_total_time=$length
  if [ "$length" = quick ]; then
    corpus=build/fuzz/quick/$fuzzer
    limit="-seed=1 -runs=$(case $fuzzer in pipeline | checkpoint) echo 1000 ;; *) echo 3000 ;; esac)"
    rm -rf "$corpus"
  fi
  mkdir -p "$corpus" build/fuzz/findings
  log=build/fuzz/$fuzzer.log
  echo "Fuzzing $fuzzer, with its log in $log"
  # shellcheck disable=SC2086
  "build/sanitize/fuzz_$fuzzer" $limit -max_len=50000 -timeout=20 -rss_limit_mb=2048 -print_funcs=0 -entropic=0 \
    -artifact_prefix="build/fuzz/findings/$fuzzer-" "$corpus" "build/fuzz/seeds/$fuzzer" >"$log" 2>&1 ||
    { grep -v '^#[0-9]' "$log" | tail -n 100; exit 1; }
  grep -E "DONE|^Done" "$log"
done
