"""Times whole processes, and prints goals and tables as Markdown."""

from __future__ import annotations

import os
import platform
import shutil
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BINARY = Path(os.environ.get("ONNXQ_BINARY") or Path(__file__).resolve().parents[1] / "build" / "onnxq").resolve()
MB = 10**6
MEMORY_GOAL = 256 * MB

# A child's peak memory starts from its parent's, so this small process stands between a benchmark and its commands.
LAUNCHER = """
import os, sys, time
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(f"exit status {os.waitstatus_to_exitcode(status)}" if status else 0)
"""

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_bytes: int  # resident
    output_bytes: int


class CommandFailed(Exception):
    """Holds the end of the command's standard error."""


def onnxq(source: Path, output: Path, *modes: str) -> Command:
    return [BINARY, "quantize", source, "-o", output, "--modes", *modes]


def copy(files: Sequence[Path], output: Path) -> Command:
    return ["cp", "--reflink=never", *files, output]


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def run_once(command: Command, output: Path) -> Timing:
    """Runs a command that writes into the folder ``output``, which is emptied first and left as written."""
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    os.sync()  # Otherwise one contender would pay for writing back the files of the one before.
    launcher = subprocess.run(
        [sys.executable, "-I", "-S", "-c", LAUNCHER, *command], capture_output=True, text=True, check=False
    )
    if launcher.returncode != 0:
        raise CommandFailed(f"{Path(command[0]).name} failed:\n{launcher.stderr[-2000:]}")
    seconds, peak_bytes = launcher.stdout.split()
    return Timing(float(seconds), int(peak_bytes), folder_bytes(output))


def compare(commands: Mapping[str, Command], inputs: Sequence[Path], output: Path, repeats: int) -> dict[str, Timing]:
    """Runs the commands in turn, ``repeats`` times over. Gives each one's median time and highest peak."""
    runs: dict[str, list[Timing]] = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            # Each time, since the output of the one before may have pushed a large input out of the cache.
            shutil.rmtree(output, ignore_errors=True)
            warm_cache(inputs)
            runs[name].append(run_once(command, output))
    return {
        name: Timing(
            statistics.median(run.seconds for run in timings),
            max(run.peak_bytes for run in timings),
            timings[-1].output_bytes,
        )
        for name, timings in runs.items()
    }


def warm_cache(files: Sequence[Path]) -> None:
    for path in files:
        with path.open("rb") as file:
            while file.read(1 << 24):
                pass


@dataclass(frozen=True)
class Goal:
    what: str
    measured: float
    limit: float
    unit: str = "x"
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.measured >= self.limit if self.at_least else self.measured <= self.limit


def memory_goal(what: str, timing: Timing) -> Goal:
    return Goal(f"{what}: peak resident", timing.peak_bytes / MB, MEMORY_GOAL / MB, " MB")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in [header, ["---", *["---:"] * (len(header) - 1)], *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def print_goals(goals: Sequence[Goal]) -> None:
    rows = [
        [
            goal.what,
            f"{'at least' if goal.at_least else 'at most'} {goal.limit:g}{goal.unit}",
            f"{goal.measured:.4g}{goal.unit}",
            "met" if goal.met else "**missed**",
        ]
        for goal in goals
    ]
    print_table(["Goal", "Limit", "Measured", "Result"], rows)


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next(
        (line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine()
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return f"{processor}, {len(os.sched_getaffinity(0))} cores, {memory / 1e9:.0f} GB of memory"
