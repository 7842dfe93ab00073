"""Times onnxq against a file copy and against onnxruntime's tools, on real models. Prints Markdown."""

from __future__ import annotations

import argparse
import importlib.metadata
import sys
import tempfile
from pathlib import Path

from models import SOURCES, model_files
from timing import (
    MB,
    CommandFailed,
    Goal,
    Timing,
    compare,
    copy,
    describe_machine,
    memory_goal,
    onnxq,
    print_goals,
    print_table,
    run_once,
)

MODES = ("fp16", "q8", "int8", "uint8", "q4", "q4f16", "bnb4")
ALL = "all seven"
MODE_SETS: dict[str, tuple[str, ...]] = {**{mode: (mode,) for mode in MODES}, ALL: MODES}
TOOLS = Path(__file__).with_name("onnxruntime_tools.py")

# On GPT-2: the most copies that a set of modes may cost, and the least speed-up over onnxruntime.
GOALS = {"q8": (1.0, 30.0), ALL: (2.5, 20.0)}


def time_onnxruntime(source: Path, output: Path, names: list[str]) -> dict[str, Timing]:
    """One run each, as they take minutes. A set of modes that the tools fail on has no entry."""
    timings = {}
    for name in names:
        print(f"{source.name}: onnxruntime, {name}", file=sys.stderr)
        try:
            timings[name] = run_once([sys.executable, TOOLS, source, output, *MODE_SETS[name]], output)
        except CommandFailed as error:
            print(f"onnxruntime's tools could not write {name}: {error}", file=sys.stderr)
    return timings


def row(name: str, ours: Timing, copied: Timing, theirs: Timing | None) -> list[str]:
    cells = [name, f"{ours.seconds:.3f}", f"{ours.seconds / copied.seconds:.2f}x"]
    cells += [f"{ours.peak_bytes / MB:.0f}", f"{ours.output_bytes / MB:.0f}"]
    if theirs is None:
        return [*cells, "-", "-", "-", "-"]
    cells += [f"{theirs.seconds:.1f}", f"{theirs.peak_bytes / MB:.0f}", f"{theirs.output_bytes / MB:.0f}"]
    return [*cells, f"{theirs.seconds / ours.seconds:.0f}x"]


def goals(ours: dict[str, Timing], theirs: dict[str, Timing]) -> list[Goal]:
    found = []
    for name, (copies, speed_up) in GOALS.items():
        measured = theirs[name].seconds / ours[name].seconds if name in theirs else float("nan")
        found += [
            Goal(f"{name}: time against the copy", ours[name].seconds / ours["cp"].seconds, copies),
            Goal(f"{name}: speed against onnxruntime", measured, speed_up, at_least=True),
            memory_goal(name, ours[name]),
        ]
    return found


def benchmark(key: str, output: Path, repeats: int, contested: list[str]) -> None:
    source = max(model_files(key), key=lambda path: path.stat().st_size)
    commands = {"cp": copy([source], output)} | {
        name: onnxq(source, output, *modes) for name, modes in MODE_SETS.items()
    }
    ours = compare(commands, [source], output, repeats)
    theirs = time_onnxruntime(source, output, contested)

    print(f"### {SOURCES[key].repository}: {source.name}, {source.stat().st_size / MB:.0f} MB\n")
    header = ["Modes", "Seconds", "Copies", "Peak MB", "Output MB", "ORT seconds", "ORT peak MB", "ORT output MB"]
    print_table(
        [*header, "Speed-up"], [row(name, timing, ours["cp"], theirs.get(name)) for name, timing in ours.items()]
    )
    if key == "gpt2":
        print_goals(goals(ours, theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SOURCES, default=["minilm", "gpt2"])
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument(
        "--onnxruntime",
        nargs="*",
        choices=MODE_SETS,
        default=list(MODE_SETS),
        help="the modes to time in onnxruntime's tools too (default: each); a goal left unmeasured shows as missed",
    )
    parser.add_argument("--folder", type=Path, help="where to write (default: the system's temporary folder)")
    arguments = parser.parse_args()

    print(f"## Speed\n\n{describe_machine()}. Whole processes with a warm cache, each writing into an empty folder.")
    print(f"onnxq and `cp --reflink=never` take turns, and show the median of {arguments.repeats} runs.")
    print(f"ORT is the tools of onnxruntime {importlib.metadata.version('onnxruntime')}, run once.\n")
    with tempfile.TemporaryDirectory(prefix="onnxq-speed-", dir=arguments.folder) as scratch:
        for key in arguments.models:
            benchmark(key, Path(scratch) / "output", arguments.repeats, arguments.onnxruntime)


if __name__ == "__main__":
    main()
