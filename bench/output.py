"""How fast the output runs: natively, in WebAssembly, and by the work that it issues to a GPU. Prints Markdown."""

from __future__ import annotations

import argparse
import contextlib
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from models import model_files
from peers import TOOLS
from timing import BINARY, MB, Goal, describe_machine, print_goals, print_table, run_once
from web_runtime import Client, ClientError
from workloads import MODELS, Feed, feeds, open_session

MODES = ("q8", "q4", "q4f16", "fp16", "bnb4")
TOKENS = 32
SLOWEST, DECODING_GAIN, MOST_NODES, MOST_DISPATCHES = 1.05, 1.4, 1000, 700
LARGEST_GROWTH = 1.1  # of memory and of dispatches
FEWEST_ROUNDS, MORE_TRIES = 5, 5
PEER_SECONDS = 600
# A peer whose result is further off than this has changed the model.
LARGEST_PEER_ERROR = 1e-2
RUN_ONCE = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
session.run(None, dict(numpy.load(sys.argv[2])))
"""


@dataclass
class Figures:
    nodes: int
    seconds: dict[str, float] = field(default_factory=dict)  # "load", "prompt", "token", and the last two "in WASM"
    dispatches: int | None = None
    peak_bytes: int = 0  # of a process that loads the model and runs the prompt


def count_nodes(graph: onnx.GraphProto) -> int:
    subgraphs = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return len(graph.node) + sum(map(count_nodes, subgraphs))


def best_times(actions: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """The actions take turns, so that a busy moment of the machine favours none."""
    best, rounds, end = [math.inf] * len(actions), 0, time.perf_counter() + seconds
    while rounds < FEWEST_ROUNDS or time.perf_counter() < end:
        for index, action in enumerate(actions):
            start = time.perf_counter()
            action()
            best[index] = min(best[index], time.perf_counter() - start)
        rounds += 1
    return best


def time_natively(paths: Mapping[str, Path], work: Sequence[Feed], seconds: float) -> dict[str, Figures]:
    figures, sessions = {}, []
    for name, path in paths.items():
        figures[name] = Figures(count_nodes(onnx.load(path, load_external_data=False).graph))
        start = time.perf_counter()
        sessions.append(open_session(path, threads=2))
        figures[name].seconds["load"] = time.perf_counter() - start
    for step, feed in zip(("prompt", "token"), work, strict=False):
        times = best_times([partial(session.run, None, feed) for session in sessions], seconds)
        for own, best in zip(figures.values(), times, strict=True):
            own.seconds[step] = best
    return figures


def time_in_wasm(paths: Mapping[str, Path], work: Sequence[Feed], figures: Mapping[str, Figures]) -> None:
    """In Transformers.js 3's build, which V8 takes seconds to optimise, and not minutes."""
    with Client("tjs3", timed=True) as client:
        for name, path in [*paths.items()] * 2:
            repeats = min(max(round(0.5 / figures[name].seconds["prompt"]), 1), 10)
            for step, run in zip(
                ("prompt", "token"), client.run(path, work, "wasm", repeats=repeats).runs, strict=False
            ):
                known = figures[name].seconds.get(f"{step} in WASM", math.inf)
                figures[name].seconds[f"{step} in WASM"] = min(known, run.seconds)


def measure_memory(paths: Mapping[str, Path], prompt: Feed, figures: Mapping[str, Figures], scratch: Path) -> None:
    np.savez(scratch / "prompt.npz", allow_pickle=False, **prompt)
    for name, path in paths.items():
        command = [sys.executable, "-c", RUN_ONCE, str(path), str(scratch / "prompt.npz")]
        figures[name].peak_bytes = run_once(command, scratch / "unused").peak_bytes


def count_dispatches(paths: Mapping[str, Path], work: Sequence[Feed], figures: Mapping[str, Figures]) -> None:
    with Client("tjs4", counting=True) as client:
        for name, path in paths.items():
            with contextlib.suppress(ClientError):
                figures[name].dispatches = client.run(path, work[-1:]).runs[0].dispatches


def peer_model(tool: str, key: str, file: Path, work: Sequence[Feed], scratch: Path) -> Path | str:
    """The tool's model, or what is wrong with it."""
    path = scratch / f"{tool}.onnx"
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), tool, key, str(file), str(path)]
    try:
        subprocess.run(command, capture_output=True, check=True, timeout=PEER_SECONDS)
    except subprocess.SubprocessError:
        return "the tool fails"
    try:
        original, changed = open_session(file), open_session(path)
        pairs = [(changed.run(None, feed)[0], original.run(None, feed)[0]) for feed in work]
    except Exception:  # The runtime's exceptions share no other base.
        return "does not run"
    is_right = all(np.linalg.norm(got - wanted) <= LARGEST_PEER_ERROR * np.linalg.norm(wanted) for got, wanted in pairs)
    return path if is_right else "wrong"


def variant(command: Sequence[str | Path], file: Path, mode: str, folder: Path) -> Path:
    subprocess.run(
        [command[0], "quantize", file, "-o", folder, "--modes", mode, *command[1:]], check=True, capture_output=True
    )
    return folder / f"{file.stem}_{'quantized' if mode == 'q8' else mode}.onnx"


def milliseconds(figures: Figures, step: str) -> str:
    return (
        f"{figures.seconds[step] * 1000:.{0 if figures.seconds[step] > 0.1 else 1}f}" if step in figures.seconds else ""
    )


def variant_row(name: str, before: Figures, after: Figures) -> list[str]:
    steps = ("load", "prompt", "token", "prompt in WASM", "token in WASM")
    pairs = [(before.nodes, after.nodes), (before.dispatches, after.dispatches)]
    pairs.append((before.peak_bytes // MB, after.peak_bytes // MB))
    cells = [f"{old or 'fails'} → {new or 'fails'}" if old or new else "" for old, new in pairs]
    return [
        name,
        *cells,
        *(f"{milliseconds(before, s)} → {milliseconds(after, s)}" if s in after.seconds else "" for s in steps),
    ]


def seems_slower(figures: Mapping[str, Figures], ending: str) -> bool:
    """On a shared machine that may be chance, so both sides are then timed for longer."""
    before, after = (own.seconds for own in figures.values())
    return any(after[step] > SLOWEST * before[step] for step in after if step != "load" and step.endswith(ending))


def variant_goals(key: str, name: str, mode: str, before: Figures, after: Figures) -> list[Goal]:
    goals = [
        Goal(f"{name}, {step}: time against the baseline", seconds / before.seconds[step], SLOWEST)
        for step, seconds in after.seconds.items()
        if step != "load"
    ]
    goals.append(Goal(f"{name}: memory against the baseline", after.peak_bytes / before.peak_bytes, LARGEST_GROWTH))
    if before.dispatches:
        growth = (after.dispatches or math.inf) / before.dispatches
        goals.append(Goal(f"{name}: dispatches against the baseline", growth, LARGEST_GROWTH))
    if (key, mode) == ("smollm2", "q4"):
        gain = before.seconds["token"] / after.seconds["token"]
        goals.append(Goal(f"{name}: speed of decoding", gain, DECODING_GAIN, at_least=True))
    if (key, mode) == ("smollm2", "q4f16"):
        goals.append(Goal(f"{name}: nodes", after.nodes, MOST_NODES, ""))
        goals.append(Goal(f"{name}: dispatches", after.dispatches or math.inf, MOST_DISPATCHES, ""))
    return goals


@dataclass
class Benchmark:
    arguments: argparse.Namespace
    variant_rows: list[list[str]] = field(default_factory=list)
    float_rows: list[list[str]] = field(default_factory=list)
    goals: list[Goal] = field(default_factory=list)

    def measure(self, key: str, file: Path, scratch: Path) -> None:
        name = key if len(model_files(key)) == 1 else f"{key} {file.stem.partition('_')[0]}"
        work = feeds(key, file, [TOKENS])
        baseline: list[str | Path] = [self.arguments.baseline] if self.arguments.baseline else [BINARY, "--no-optimize"]
        for mode in self.arguments.modes:
            paths = {
                "before": variant(baseline, file, mode, scratch / "before"),
                "after": variant([BINARY], file, mode, scratch / "after"),
            }
            figures = time_natively(paths, work, self.arguments.seconds)
            if seems_slower(figures, ""):
                figures = time_natively(paths, work, self.arguments.seconds * MORE_TRIES)
            for attempt in range(MORE_TRIES * (mode in self.arguments.wasm)):
                if attempt == 0 or seems_slower(figures, "WASM"):
                    time_in_wasm(paths, work, figures)
            measure_memory(paths, work[0], figures, scratch)
            if mode == "q4f16":
                count_dispatches(paths, work, figures)
            self.variant_rows.append(variant_row(f"{name}, {mode}", *figures.values()))
            self.goals += variant_goals(key, f"{name}, {mode}", mode, *figures.values())
            print(*self.variant_rows[-1], sep=" | ", file=sys.stderr, flush=True)
        if self.arguments.peers:
            self.measure_floats(key, name, file, work, scratch)

    def measure_floats(self, key: str, name: str, file: Path, work: Sequence[Feed], scratch: Path) -> None:
        subprocess.run([BINARY, "optimize", file, "-o", scratch / "onnxq.onnx"], check=True, capture_output=True)
        made: dict[str, Path | str] = {"export": file, "onnxq": scratch / "onnxq.onnx"}
        made |= {tool: peer_model(tool, key, file, work, scratch) for tool in self.arguments.peers}
        paths = {tool: path for tool, path in made.items() if isinstance(path, Path)}
        cells = {tool: str(problem) for tool, problem in made.items()}
        for tool, figures in time_natively(paths, work, self.arguments.seconds).items():
            times = (milliseconds(figures, step) for step in figures.seconds)
            cells[tool] = f"{figures.nodes}; {' / '.join(times)}"
        self.float_rows.append([name, *cells.values()])
        print(*self.float_rows[-1], sep=" | ", file=sys.stderr, flush=True)

    def report(self) -> None:
        print(f"## Speed of the output\n\n{describe_machine()}. Times are in ms, for a prompt of {TOKENS} tokens.\n")
        print(f"Before and after the optimiser. The baseline is {self.arguments.baseline or '--no-optimize'}.\n")
        header = ["Variant", "Nodes", "Dispatches", "MB", "Load", "Prompt", "Token", "Prompt in WASM", "Token in WASM"]
        print_table(header, self.variant_rows)
        if self.float_rows:
            print("Float models: nodes; load / prompt / token.\n")
            print_table(["Model", "Export", "onnxq", *self.arguments.peers], self.float_rows)
        shown = [goal for goal in self.goals if goal.limit not in (SLOWEST, LARGEST_GROWTH)]
        for limit in (SLOWEST, LARGEST_GROWTH):
            ratios = sorted((goal for goal in self.goals if goal.limit == limit), key=lambda goal: -goal.measured)
            shown += ratios[:1] + [goal for goal in ratios[1:] if not goal.met]
        print_goals(shown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--modes", nargs="*", choices=MODES, default=MODES)
    parser.add_argument("--wasm", nargs="*", choices=MODES, default=["q8"], help="the modes to time in WebAssembly too")
    parser.add_argument("--peers", nargs="*", choices=TOOLS, default=TOOLS, help="other optimisers of the float model")
    parser.add_argument("--baseline", type=Path, help="another onnxq program (default: this one, --no-optimize)")
    parser.add_argument("--seconds", type=float, default=1.5, help="the least time to spend on one comparison")
    benchmark = Benchmark(parser.parse_args())
    for key in benchmark.arguments.models:
        for file in model_files(key):
            with tempfile.TemporaryDirectory(prefix="onnxq-output-") as scratch:
                benchmark.measure(key, file, Path(scratch))
    benchmark.report()


if __name__ == "__main__":
    main()
