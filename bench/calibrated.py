"""Calibrated quantization and tune on real models: each method, the rivals, and the time. Prints Markdown.

Errors are against the float model, on text that no calibration has seen.
"""

from __future__ import annotations

import argparse
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import onnxq
import onnxruntime_algorithms
from llama_cpp import LlamaCpp
from models import SOURCES
from onnxq._measure.runtime import VERSION, Array
from subject import Point, Subject
from timing import BINARY, MB, Goal, describe_machine, print_goals, print_table, run_once

MODELS = ("minilm", "flan-t5-small", "gpt2", "smollm2")
RTN, CALIBRATED_Q4, FEW, TUNED = "q4 rtn", "q4 calibrated", "q4 calibrated on one paragraph", "tune, 10% larger"
COMPAT, CALIBRATED_Q8, OURS = "q8 compat", "q8 calibrated", "onnxq"


class Benchmark:
    def __init__(self, llama_programs: Path) -> None:
        self._llama_programs = llama_programs
        self._points: dict[str, dict[str, Point]] = defaultdict(dict)  # by variant, then by model
        self._rivals: dict[str, dict[str, float]] = defaultdict(dict)
        self._llama: list[list[str]] = []
        self._goals: list[Goal] = []

    def methods(self, subject: Subject) -> None:
        calibration = subject.calibration
        few = subject.scratch / "few.safetensors"
        onnxq.calibrate(subject.folder, few, data=subject.text, samples=1)

        def without(*methods: str) -> Point:
            recipe = subject.with_schemes(
                "q4", lambda _, __, scheme: ",".join(word for word in scheme.split(",") if word not in methods)
            )
            return subject.quantized("q4", recipe=recipe, calibration=calibration)

        variants: dict[str, Callable[[], Point]] = {
            RTN: lambda: subject.quantized("q4", method="rtn"),
            "q4 without data": lambda: subject.quantized("q4"),
            "q4 weighted search": lambda: without("gptq", "smooth"),
            "q4 weighted search, scaling": lambda: without("gptq"),
            "q4 weighted search, feedback": lambda: without("smooth"),
            CALIBRATED_Q4: lambda: subject.quantized("q4", calibration=calibration),
            FEW: lambda: subject.quantized("q4", calibration=few),
            COMPAT: lambda: subject.quantized("q8", compat=True),
            "q8 without data": lambda: subject.quantized("q8"),
            CALIBRATED_Q8: lambda: subject.quantized("q8", calibration=calibration),
        }
        for name, measure in variants.items():
            self._points[name][subject.key] = point = measure()
            subject.say(f"{name}: {point}")

    def tune(self, subject: Subject) -> None:
        uniform = self._points[CALIBRATED_Q4]
        if subject.key not in uniform:
            uniform[subject.key] = subject.quantized("q4", calibration=subject.calibration)
        budget = int(uniform[subject.key].size * 1.1)
        tuned = self._points[TUNED][subject.key] = subject.tuned(budget, data=subject.text)
        subject.say(f"{TUNED}: {tuned}")
        self._goals.append(Goal(f"{subject.key}: size of tune against its budget", tuned.size / budget, 1))

    def onnxruntime(self, subject: Subject) -> None:
        weights = {file: onnxruntime_algorithms.common_weights(copy) for file, copy in subject.plain_copies.items()}
        by_stem = {file.stem: names for file, names in weights.items()}
        # Like the rivals here, it then multiplies by unrounded activations.
        recipe = subject.with_schemes(
            "q4", lambda model, weight, scheme: scheme if weight in by_stem[model] else "float", accuracy_level=0
        )
        self._rivals[OURS][subject.key] = subject.quantized("q4", recipe=recipe, calibration=subject.calibration).error
        solving = {}
        for name in onnxruntime_algorithms.ALGORITHMS:
            self._rivals[name][subject.key], solving[name] = onnxruntime_algorithms.measure(subject, weights, name)
        subject.say(", ".join(f"{name}: {own[subject.key]:.3g}" for name, own in self._rivals.items()))
        if subject.key == "gpt2":
            self._time(subject, solving["GPTQ"])

    def llama(self, subject: Subject) -> None:
        if subject.key != "gpt2":
            return
        rival = LlamaCpp(SOURCES[subject.key].repository, subject.text, self._llama_programs, subject.scratch)

        def change(_: Path, name: str, values: Array) -> Array:
            own = rival.weight(name)
            return values if own is None else own

        for preset in ("Q4_0", "Q4_K_M"):
            theirs = Point(rival.quantize(preset, with_data=True), subject.error_with(change))
            ours = subject.tuned(theirs.size, calibration=subject.calibration)
            for name, point in ((f"llama.cpp {preset}", theirs), ("onnxq tune, within that size", ours)):
                self._llama.append([name, f"{point.size * 8 / rival.elements:.2f}", f"{point.error:.3g}"])

    def _time(self, subject: Subject, their_seconds: float) -> None:
        output = subject.scratch / "timed"
        command = [
            BINARY,
            "quantize",
            subject.folder,
            "-o",
            output,
            "--modes",
            "q4",
            "--calibration",
            subject.calibration,
        ]
        calibrating, quantizing = subject.calibrating, run_once([str(word) for word in command], output)
        steps = f"{quantizing.seconds:.1f} s against {their_seconds:.0f} s"
        self._goals += [
            Goal("gpt2: calibrate and quantize", calibrating.seconds + quantizing.seconds, 300, " s"),
            Goal("gpt2: their peak resident", max(calibrating.peak_bytes, quantizing.peak_bytes) / MB, 3000, " MB"),
            Goal(
                f"gpt2: speed against onnxruntime's GPTQ solver ({steps})",
                their_seconds / quantizing.seconds,
                5,
                at_least=True,
            ),
        ]

    def print(self, models: list[str]) -> None:
        goals = []
        if self._points:
            print("Size in MB, and KL divergence (1 - cosine for minilm):\n")
            print_table(
                ["Variant", *models],
                [
                    [name, *(f"{own[key].size / MB:.1f}, {own[key].error:.3g}" for key in models)]
                    for name, own in self._points.items()
                ],
            )
        for name, baseline, limit in (
            (CALIBRATED_Q4, RTN, 0.45),
            (FEW, RTN, 1),
            (CALIBRATED_Q8, COMPAT, 0.25),
            (TUNED, CALIBRATED_Q4, 0.7),
        ):
            if name in self._points and baseline in self._points:
                pairs = [(self._points[name][key], self._points[baseline][key]) for key in models]
                ratio = statistics.geometric_mean(ours.error / theirs.error for ours, theirs in pairs)
                goals.append(Goal(f"{name}: error against {baseline}", ratio, limit))
                if name == CALIBRATED_Q4:
                    goals.append(
                        Goal(f"{name}: largest size against {baseline}", max(a.size / b.size for a, b in pairs), 1.05)
                    )
        if self._rivals:
            means = {name: statistics.geometric_mean(own.values()) for name, own in self._rivals.items()}
            print(f"Beside the algorithms of onnxruntime {VERSION}, on the same weights:\n")
            print_table(
                ["Algorithm", *models, "Geometric mean"],
                [
                    [name, *(f"{error:.3g}" for error in (*own.values(), means[name]))]
                    for name, own in self._rivals.items()
                ],
            )
            goals.append(Goal("onnxq: error against the best of them", means.pop(OURS) / min(means.values()), 1))
        if self._llama:
            print_table(["GPT-2", "Bits per weight", "KL divergence"], self._llama)
        print_goals(goals + self._goals)


def main() -> None:
    parts = ["methods", "tune", "onnxruntime", "llama"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--llama", type=Path, default=BINARY.parent / "llama" / "bin", help="where llama.cpp's programs are"
    )
    arguments = parser.parse_args()

    print(f"## Calibration\n\n{describe_machine()}.\n")
    benchmark = Benchmark(arguments.llama)
    for key in arguments.models:
        with tempfile.TemporaryDirectory(prefix="onnxq-calibrated-") as scratch:
            subject = Subject(key, Path(scratch))
            for part in filter(arguments.parts.__contains__, parts):
                getattr(benchmark, part)(subject)
    benchmark.print(arguments.models)


if __name__ == "__main__":
    main()
