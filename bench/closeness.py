"""How close q4 and q8 stay to the float model, beside plain rounding and llama.cpp. Prints Markdown.

Constants may be chosen on the tuning models alone, with held-out.txt. The reporting models and technical.txt serve
only for this table.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnxq
from judges import DATA, ProseJudge, judge_for
from llama_cpp import LlamaCpp
from models import SOURCES, model_files
from subject import Point
from timing import BINARY, MB, Goal, describe_machine, print_goals, print_table

TUNING = ("smollm2", "gpt2", "pythia", "t5-small", "whisper-tiny", "minilm", "vit-base")
REPORTING = (
    *("smollm2-360m", "gpt2-medium", "pythia-160m"),
    *("flan-t5-base", "whisper-base", "mpnet", "bert-ner", "dinov2-small"),
)
BESIDE_LLAMA = ("smollm2", "smollm2-360m", "pythia-160m")
PRESETS = ("Q4_0", "IQ4_NL", "Q4_K_S", "Q4_K_M")
MOST_BITS = 5.41  # for each weight: SmolLM2-135M in 91 MB


def cell(point: Point) -> str:
    return f"{point.size / MB:.1f}, {point.error:.3g}"


class Trial:
    """One model, and its judge."""

    def __init__(self, key: str, scratch: Path) -> None:
        self.key, self.scratch = key, scratch
        self.judge = judge_for(key, DATA / "technical.txt", scratch)

    def measure(self, mode: str, **options: Any) -> Point:
        variants = {
            file: onnxq.quantize(file, self.scratch / "variant", modes=mode, **options)["models"][0]["variants"][0]
            for file in model_files(self.key)
        }
        error = self.judge.error({file: Path(variant["path"]) for file, variant in variants.items()})
        point = Point(sum(variant["bytes"] for variant in variants.values()), error)
        print(f"{self.key}: {mode} {options}: {cell(point)}", file=sys.stderr, flush=True)
        return point

    def rounding_at(self, size: int) -> float:
        """Plain rounding with zero points has no form of that size, so this is read off between two block sizes."""
        small, large = (self.measure("q4", method="rtn", is_symmetric=False, block_size=block) for block in (32, 16))
        share = min(max((size - small.size) / (large.size - small.size), 0), 1)
        return math.exp((1 - share) * math.log(small.error) + share * math.log(large.error))


class Benchmark:
    def __init__(self, llama_programs: Path) -> None:
        self._llama_programs = llama_programs
        self._ratios: dict[str, float] = {}
        self._rows: list[list[str]] = []
        self._llama_rows: list[list[str]] = []
        self._goals: list[Goal] = []

    def without_data(self, trial: Trial, q4: Point) -> None:
        rounding, q8 = trial.rounding_at(q4.size), trial.measure("q8")
        blocks = trial.measure("q8", q8_blocks=True, target="tjs4")
        ratio = self._ratios[trial.key] = q4.error / rounding
        role = "tuning" if trial.key in TUNING else "reporting"
        self._rows.append([trial.key, role, cell(q4), f"{rounding:.3g}", f"{ratio:.2f}", cell(q8), cell(blocks)])
        if trial.key == "smollm2":
            self._goals += [
                Goal("smollm2: size of q4", q4.size / MB, 91, " MB"),
                Goal("smollm2: KL of q4", q4.error, 0.09, ""),
                Goal("smollm2: KL of q8", q8.error, 0.01, ""),
            ]

    def beside_llama(self, trial: Trial, q4: Point) -> None:
        assert isinstance(trial.judge, ProseJudge)
        calibrated = trial.measure("q4", calibrate=True)
        if trial.key == "smollm2":
            self._goals.append(Goal("smollm2: KL of q4 with --calibrate", calibrated.error, 0.035, ""))
        repository = SOURCES[trial.key].repository
        rival = LlamaCpp(repository, DATA / "calibration.txt", self._llama_programs, trial.scratch)
        for with_data, ours in ((False, q4), (True, calibrated)):
            theirs = [
                Point(rival.quantize(preset, with_data=with_data), trial.judge.error_of(rival.logits))
                for preset in PRESETS
            ]
            best = min(point.error for point in theirs if point.size * 8 <= MOST_BITS * rival.elements)
            name = f"{trial.key}, {'with' if with_data else 'without'} data"
            self._llama_rows.append([name, cell(ours), *map(cell, theirs), f"{ours.error / best:.2f}"])
            print(self._llama_rows[-1], file=sys.stderr, flush=True)
            self._goals.append(Goal(f"{name}: KL against llama.cpp's best", ours.error / best, 0.7))

    def print(self) -> None:
        if self._rows:
            print("A cell is the size in MB, and the error.\n")
            print_table(["Model", "For", "q4", "Rounding at that size", "Ratio", "q8", "q8 in blocks"], self._rows)
        if self._llama_rows:
            print_table(["Model", "onnxq", *PRESETS, "Ratio to the best that fits"], self._llama_rows)
        if ratios := [ratio for key, ratio in self._ratios.items() if key in REPORTING]:
            self._goals += [
                Goal("reporting models: worst q4 against rounding", max(ratios), 1),
                Goal("reporting models: geometric mean of that", statistics.geometric_mean(ratios), 0.6),
            ]
        print_goals(self._goals)


def main() -> None:
    parts = ["rounding", "llama"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=TUNING + REPORTING, default=TUNING + REPORTING)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--llama", type=Path, default=BINARY.parent / "llama" / "bin", help="where llama.cpp's programs are"
    )
    arguments = parser.parse_args()

    print(f"## Closeness\n\n{describe_machine()}.\n")
    benchmark = Benchmark(arguments.llama)
    for key in arguments.models:
        with tempfile.TemporaryDirectory(prefix="onnxq-closeness-") as scratch:
            trial = Trial(key, Path(scratch))
            q4 = trial.measure("q4")
            if "rounding" in arguments.parts:
                benchmark.without_data(trial, q4)
            if "llama" in arguments.parts and key in BESIDE_LLAMA:
                benchmark.beside_llama(trial, q4)
    benchmark.print()


if __name__ == "__main__":
    main()
