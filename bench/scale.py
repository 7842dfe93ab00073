"""Checks that time is linear in bytes and nodes, and that memory is independent of the weights. Prints Markdown."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import large_models
import numpy as np
import onnx
import onnxruntime
from large_models import Generated
from timing import (
    MB,
    Goal,
    Timing,
    compare,
    copy,
    describe_machine,
    folder_bytes,
    memory_goal,
    onnxq,
    print_goals,
    print_table,
    run_once,
)

LARGEST = 12e9
WIDTH = 2048
LAYER_BYTES = 4 * WIDTH * WIDTH
TOLERANCE = {"q8": 0.05, "q4": 0.25}
COPIES_GOAL = 1.5
TENFOLD_GOAL = 12.0


def relative_error(path: Path, model: Generated) -> float:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    (result,) = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"]).run(None, model.feed)
    return float(np.linalg.norm(result - model.expected) / np.linalg.norm(model.expected))


class Benchmark:
    """Keeps one generated model and one output on the disk at a time."""

    def __init__(self, scratch: Path, repeats: int) -> None:
        self.source, self.output, self.repeats = scratch / "source", scratch / "output", repeats
        self.rows: list[list[str]] = []
        self.goals: list[Goal] = []

    def start(self, name: str) -> None:
        print(name, file=sys.stderr)
        for folder in (self.source, self.output):
            shutil.rmtree(folder, ignore_errors=True)
        self.source.mkdir()

    def time(self, name: str, path: Path, modes: list[str]) -> dict[str, Timing]:
        files = sorted(self.source.iterdir())
        commands = {"cp": copy(files, self.output)} | {mode: onnxq(path, self.output, mode) for mode in modes}
        timings = compare(commands, files, self.output, self.repeats)
        for mode in modes:
            timing, copied = timings[mode], timings["cp"].seconds
            sizes = [f"{size / MB:.0f}" for size in (folder_bytes(self.source), timing.output_bytes, timing.peak_bytes)]
            self.rows.append([name, mode, *sizes, f"{timing.seconds:.2f}", f"{copied:.2f}"])
        return timings

    def weights(self, name: str, generate: Callable[[Path], Generated]) -> dict[str, Timing]:
        """Times a model, and runs each result in onnxruntime."""
        self.start(name)
        model = generate(self.source)
        timings = self.time(name, model.path, list(TOLERANCE))
        for mode, tolerance in TOLERANCE.items():
            run_once(onnxq(model.path, self.output, mode), self.output)
            (result,) = self.output.glob("*.onnx")
            self.goals.append(memory_goal(f"{name}, {mode}", timings[mode]))
            self.goals.append(
                Goal(f"{name}, {mode}: error in onnxruntime", relative_error(result, model), tolerance, "")
            )
        return timings

    def nodes(self, count: int) -> dict[str, Timing]:
        self.start(name := f"{count:,} nodes")
        timings = self.time(name, large_models.many_nodes(self.source, count), ["q8", "q4", "fp16"])
        (result,) = self.output.glob("*.onnx")
        onnx.checker.check_model(result)
        return timings

    def tenfold(self, what: str, small: dict[str, Timing], large: dict[str, Timing]) -> None:
        for mode in [name for name in large if name != "cp"]:
            ratio = large[mode].seconds / small[mode].seconds
            self.goals.append(Goal(f"Ten times the {what}, {mode}: time", ratio, TENFOLD_GOAL))


def measure_weights(bench: Benchmark, scale: float) -> None:
    def layers(size: float) -> int:
        return max(1, round(size * scale / LAYER_BYTES))

    tenth = layers(LARGEST / 10)
    small = bench.weights("A tenth of the layers", lambda folder: large_models.external_layers(folder, tenth, WIDTH))
    large = bench.weights("Layers", lambda folder: large_models.external_layers(folder, 10 * tenth, WIDTH))
    for mode in TOLERANCE:
        copies = large[mode].seconds / large["cp"].seconds
        bench.goals.append(Goal(f"Layers, {mode}: time against the copy", copies, COPIES_GOAL))
    bench.tenfold("bytes", small, large)

    # The table passes 2^32 bytes. The Constant nodes stay under 2^31, the most that other tools can read in one file.
    bench.weights("One embedding", lambda folder: large_models.embedding(folder, layers(4.4e9)))
    bench.weights("Constant nodes", lambda folder: large_models.constant_nodes(folder, layers(2.1e9), WIDTH))
    files = max(2, round(600 * scale))
    bench.weights(f"{files} data files", lambda folder: large_models.external_layers(folder, files, 1024, files))


def measure_graphs(bench: Benchmark, scale: float) -> None:
    count = max(100, round(50_000 * scale))
    bench.tenfold("nodes", bench.nodes(count), bench.nodes(10 * count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size; the goals are meant for 1")
    parser.add_argument("--graphs-only", action="store_true", help="leave out the models with large weights")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where to write (default: the system's temporary folder)")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="onnxq-scale-", dir=arguments.folder) as scratch:
        needed, free = 2.1 * max(LARGEST * arguments.scale, 10 * LAYER_BYTES), shutil.disk_usage(scratch).free
        if free < needed and not arguments.graphs_only:
            sys.exit(
                f"{Path(scratch).parent} has {free / 1e9:.1f} GB free, and the model and its copy need "
                f"{needed / 1e9:.1f} GB; choose another --folder or a smaller --scale"
            )
        bench = Benchmark(Path(scratch), arguments.repeats)
        if not arguments.graphs_only:
            measure_weights(bench, arguments.scale)
        measure_graphs(bench, arguments.scale)

    print(f"## Scale\n\n{describe_machine()}. Generated models at scale {arguments.scale:g}.")
    print(f"Whole processes. onnxq and `cp --reflink=never` take turns; medians of {arguments.repeats} runs.\n")
    print_table(["Model", "Mode", "Input MB", "Output MB", "Peak MB", "Seconds", "Copy, seconds"], bench.rows)
    print_goals(bench.goals)


if __name__ == "__main__":
    main()
