"""ResNet-50 in static 8 bits and in 4, beside the float model and onnxruntime's quantize_static. Prints Markdown."""

from __future__ import annotations

import contextlib
import logging
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxq
from models import model_files
from onnxq._measure import metrics
from onnxq._measure.inputs import InputBuilder, Sample, load_data
from onnxq._measure.runtime import VERSION, Array, Session
from onnxruntime import quantization
from PIL import Image
from skimage import data as photographs
from sklearn.datasets import load_sample_images
from timing import MB, Goal, describe_machine, print_goals, print_table

HELD_OUT = Path(__file__).resolve().parent / "data" / "photos"
RANGES: tuple[Literal["mse", "percentile", "minmax"], ...] = ("mse", "percentile", "minmax")
UNSIGNED = {"per_channel": True, "activation_type": quantization.QuantType.QUInt8}
THEIR_SETTINGS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "per channel, min-max": UNSIGNED,
    "per channel, percentile": UNSIGNED | {"calibrate_method": quantization.CalibrationMethod.Percentile},
}
ROUNDS = 20
FOUR_BITS = "onnxq q4, without data"


class Reader:
    def __init__(self, samples: list[Sample]) -> None:
        self._samples = iter(samples)

    def get_next(self) -> dict[str, Array] | None:
        return next((sample.feed for sample in self._samples), None)


def save_crops(pictures: Iterable[Array], count: int, folder: Path) -> Path:
    rng = np.random.default_rng(0)
    folder.mkdir()
    for index, picture in enumerate(pictures):
        for crop in range(count):
            side = int(min(picture.shape[:2]) * rng.uniform(0.5, 1))
            top, left = (rng.integers(size - side + 1) for size in picture.shape[:2])
            Image.fromarray(picture[top : top + side, left : left + side]).save(folder / f"{index}-{crop}.png")
    return folder


def samples_of(model: Path, folder: Path) -> list[Sample]:
    return InputBuilder(load_data(folder, 1000)).build(Session(model)).samples


def write_variants(model: Path, pictures: Path, scratch: Path) -> dict[str, Path]:
    variants = {"float": model}
    onnxq.calibrate(model, scratch / "stats.safetensors", data=pictures)
    for mode, ranges in [*(("q8", ranges) for ranges in RANGES), ("uint8", RANGES[0])]:
        report = onnxq.quantize(
            model, scratch / ranges, modes=mode, calibration=scratch / "stats.safetensors", static=ranges
        )
        variants[f"onnxq {mode} --static {ranges}"] = Path(report["models"][0]["variants"][0]["path"])
    report = onnxq.quantize(model, scratch / "q4", modes="q4")
    variants[FOUR_BITS] = Path(report["models"][0]["variants"][0]["path"])

    logging.disable(logging.WARNING)
    prepared, samples = scratch / "prepared.onnx", samples_of(model, pictures)
    quantization.quant_pre_process(shutil.copy(model, scratch), prepared, skip_symbolic_shape=True)
    for index, (name, settings) in enumerate(THEIR_SETTINGS.items()):
        path = variants[f"quantize_static, {name}"] = scratch / f"theirs{index}.onnx"
        with contextlib.redirect_stdout(sys.stderr):
            quantization.quantize_static(prepared, path, Reader(samples), **settings)
    return variants


def best_seconds(sessions: dict[str, Session], sample: Sample) -> dict[str, float]:
    seconds = dict.fromkeys(sessions, np.inf)
    for _ in range(ROUNDS):
        for name, session in sessions.items():
            start = time.perf_counter()
            sample.play(session)
            seconds[name] = min(seconds[name], time.perf_counter() - start)
    return seconds


def changed_labels(original: Session, variant: Session, samples: list[Sample]) -> int:
    return sum(int(one.play(original)["logits"].argmax() != one.play(variant)["logits"].argmax()) for one in samples)


def main() -> None:
    (model,) = model_files("resnet-50")
    with tempfile.TemporaryDirectory(prefix="onnxq-static-") as folder:
        scratch = Path(folder)
        others = [getattr(photographs, name)() for name in ("brick", "grass", "moon", "clock", "immunohistochemistry")]
        others += [photographs.stereo_motorcycle()[0], *load_sample_images().images]

        variants = write_variants(model, save_crops(others, 4, scratch / "calibration"), scratch)
        samples = samples_of(model, save_crops(load_data(HELD_OUT, 1000).images, 8, scratch / "held-out"))
        sessions = {name: Session(path, threads=1) for name, path in variants.items()}
        sizes = {name: path.stat().st_size for name, path in variants.items()}

    outputs = {name: [sample.play(session) for sample in samples] for name, session in sessions.items()}
    scores = {
        name: metrics.compare({"logits": "logits"}, samples, outputs["float"], own)["logits"]
        for name, own in outputs.items()
    }
    logits = {name: np.concatenate([one["logits"] for one in own]) for name, own in outputs.items()}
    distances = {name: metrics.relative_error(logits["float"], own) for name, own in logits.items()}
    seconds = best_seconds(sessions, samples[0])
    changed = changed_labels(sessions["float"], sessions[FOUR_BITS], samples_of(model, HELD_OUT))

    print(f"## Static ResNet-50\n\n{describe_machine()}.")
    print(f"onnxruntime {VERSION}, one thread, best of {ROUNDS} runs in turn.\n")
    print_table(
        ["Variant", "MB", "ms", "KL divergence", "Relative error of the logits", "Same label"],
        [
            [
                name,
                f"{sizes[name] / MB:.1f}",
                f"{seconds[name] * 1000:.1f}",
                f"{scores[name]['kl']:.3g}",
                f"{distances[name]:.3g}",
                f"{scores[name]['top1']:.0%}",
            ]
            for name in variants
        ],
    )
    ours, theirs = f"onnxq q8 --static {RANGES[0]}", [name for name in variants if name.startswith("quantize_static")]
    print_goals(
        [
            Goal("speed against float", seconds["float"] / seconds[ours], 1.5, at_least=True),
            Goal(
                "KL against the best quantize_static",
                scores[ours]["kl"] / min(scores[name]["kl"] for name in theirs),
                1,
            ),
            Goal("relative error against the same", distances[ours] / min(distances[name] for name in theirs), 1),
            Goal("q4: size against float", sizes[FOUR_BITS] / sizes["float"], 0.18),
            Goal("q4: whole pictures with another label", changed, 0, ""),
        ]
    )


if __name__ == "__main__":
    main()
