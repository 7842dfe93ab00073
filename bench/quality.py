"""Size and quality of every mode on real models and real inputs, and the defaults against their baselines.

Prints Markdown. Exits with 1 if a mode cannot be written, loaded or run; a missed goal is only marked.
Needs the package with its verify extra: ``PYTHONPATH=python python bench/quality.py``.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from models import model_files
from onnxq._measure.inputs import InputBuilder, load_data
from onnxq._measure.layers import weight_readers
from onnxq._measure.runtime import VERSION, Session
from onnxq._verify import build_report
from onnxq._verify.report import Variant
from onnxq.errors import Error
from quality_report import Measurement, Result, goals, markdown

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "bench" / "data"
INPUTS = {
    "gpt2": "text.txt",
    "t5-small": "text.txt",
    "whisper-tiny": "speech",
    "vit-base": "photos",
    "minilm": "text.txt",
    "piper": "spoken/phonemes.txt",
    "kokoro": "spoken",
}
PROMPTS = {"t5-small": "translate English to German: "}
MODES = ("fp16", "q8", "int8", "uint8", "q4", "q4f16", "bnb4")
# For a mode, the name of its baseline and the flags that make it.
BASELINES = {
    "q8": ("compat", ["--compat"]),
    "q4": ("rtn", ["--method", "rtn", "--block_size", "32", "--is_symmetric", "true"]),
}
FEWEST_ROUNDS, TIMING_SECONDS = 3, 4.0


def measure(key: str, modes: list[str], binary: Path, scratch: Path) -> Result:
    files = model_files(key)
    result = Result(key, convolutional=convolutions_dominate(files))
    runs = {"default": ["--modes", *modes]}
    runs |= {name: ["--modes", mode, *flags] for mode, (name, flags) in BASELINES.items() if mode in modes}
    folders = []
    for name, flags in runs.items():
        if problem := quantize(binary, files, scratch / name, flags):
            result.problems.append(f"{name}: {problem}")
        else:
            folders.append(scratch / name)
    if not folders:
        return result

    data = DATA / INPUTS[key]
    if key in PROMPTS:
        lines = data.read_text(encoding="utf-8").splitlines()
        data = scratch / "prompts.txt"
        data.write_text("".join(f"{PROMPTS[key]}{line}\n" for line in lines), encoding="utf-8")
    report = build_report(files[0].parent if files[1:] else files[0], folders, data=data, layers=False, threads=1)
    result.problems += report.failures

    def name_of(variant: Variant) -> str:
        run = Path(variant.path).relative_to(scratch).parts[0]
        return str(variant.dtype) if run == "default" else run

    # An encoder and a decoder are judged together, both quantized.
    for whole in report.chains if files[1:] else report.models:
        result.size, result.float_metrics = whole.reference.size, whole.reference.metrics
        for variant in whole.variants:
            if not variant.problem:
                result.variants[name_of(variant)] = Measurement(variant.size, variant.metrics)
    expected = [*modes, *(name for name in runs if name != "default")]
    if missing := [name for name in expected if name not in result.variants]:
        result.problems.append(f"no measurement of {', '.join(missing)}")

    if {"q8", "compat"} <= set(result.variants):
        paths = {(model.name, name_of(one)): Path(one.path) for model in report.models for one in model.variants}
        pairs = {file: (paths[file.stem, "q8"], paths[file.stem, "compat"]) for file in files}
        result.latency_ratio = latency_ratio(pairs, data)
    return result


def quantize(binary: Path, files: list[Path], output: Path, flags: list[str]) -> str | None:
    """Returns what went wrong, if anything."""
    for file in files:
        command = [str(binary), "quantize", str(file), "-o", str(output), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            return f"exit status {done.returncode} on {file.name}: {' '.join(done.stderr.split())}"
    return None


def convolutions_dominate(files: list[Path]) -> bool:
    weights: Counter[bool] = Counter()
    for file in files:
        for layer in {layer.weight: layer for layer in weight_readers(file)}.values():
            weights[layer.op.startswith("Conv")] += math.prod(layer.weight_shape)
    return weights[True] > weights[False]


def latency_ratio(pairs: dict[Path, tuple[Path, Path]], data: Path) -> float:
    """The first variant's time over the second's: best CPU time on one thread, in turns, summed over the files."""
    builder = InputBuilder(load_data(data, limit=1), threads=1)
    totals = [0.0, 0.0]
    for file, variants in pairs.items():
        (sample,) = builder.build(Session(file, threads=1)).samples
        sessions = [Session(path, threads=1) for path in variants]
        times: list[list[float]] = [[], []]
        while len(times[0]) < FEWEST_ROUNDS or sum(map(sum, times)) < TIMING_SECONDS:
            for session, own in zip(sessions, times, strict=True):
                start = time.process_time()
                sample.play(session)
                own.append(time.process_time() - start)
        totals = [total + min(own) for total, own in zip(totals, times, strict=True)]
    return totals[0] / totals[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(INPUTS), default=list(INPUTS))
    parser.add_argument("--modes", nargs="+", choices=[*MODES, "q2", "q2f16"], default=list(MODES))
    parser.add_argument("--binary", type=Path, default=os.environ.get("ONNXQ_BINARY") or ROOT / "build" / "onnxq")
    parser.add_argument("--json", type=Path, default=ROOT / "build" / "quality.json", help="where to write all figures")
    options = parser.parse_args()
    if not options.binary.is_file():
        parser.error(f"{options.binary} does not exist; run make, or give --binary")
    options.json.parent.mkdir(parents=True, exist_ok=True)

    results = []
    for key in options.models:
        print(f"measuring {key}", file=sys.stderr)
        with tempfile.TemporaryDirectory(prefix="onnxq-quality-") as scratch:
            try:
                results.append(measure(key, options.modes, options.binary.absolute(), Path(scratch)))
            except Error as error:
                results.append(Result(key, problems=[error.message]))
        figures = {
            "onnxruntime": VERSION,
            "models": [dataclasses.asdict(result) for result in results],
            "goals": [dataclasses.asdict(goal) | {"met": goal.met} for goal in goals(results, options.modes)],
        }
        options.json.write_text(json.dumps(figures, indent=2) + "\n", encoding="utf-8")
    print(markdown(results, options.modes, VERSION))
    return 1 if any(result.problems for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
