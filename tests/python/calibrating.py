"""Calibrates a model on given feeds, and makes inputs whose channels differ in size and move together."""

from pathlib import Path

import harness
import numpy as np
import onnxq
from cases import Graph


def new_graph():
    return Graph("main", np.random.RandomState(0))


def save_feeds(feeds, folder):
    folder.mkdir(parents=True)
    for index, feed in enumerate(feeds):
        np.savez(folder / f"{index:03}.npz", **feed)
    return folder


def calibrated(model, feeds, folder, **options):
    """Returns the paths of the model and of its calibration."""
    source, stats = harness.save(model, Path(folder) / "input"), Path(folder) / "stats.safetensors"
    onnxq.calibrate(source, stats, data=save_feeds(feeds, Path(folder) / "feeds"), threads=1, **options)
    return source, stats


def lifelike_feeds(count, rows, depth, seed):
    """The distribution does not depend on the seed."""
    shape = np.random.default_rng(depth)
    mixing = shape.standard_normal((depth, depth)) * (0.9 ** np.arange(depth) + 0.01)[:, None]
    sizes = np.where(np.arange(depth) % 29 == 3, 30, 1)
    rng = np.random.default_rng(seed)
    return [{"x": (rng.standard_normal((rows, depth)) @ mixing * sizes).astype(np.float32)} for _ in range(count)]


def mean_error(variant, source, feeds):
    pairs = zip(harness.infer(variant, feeds), harness.infer(source, feeds), strict=True)
    return np.mean([harness.relative_error(got[name], wanted[name]) for got, wanted in pairs for name in wanted])
