"""Holds the float models that `onnxq optimize` writes to their inputs. Prints Markdown.

An error above the limit is marked. The exit status is 1 if it is also more than twice the model's own noise: how far
the export is from itself when the runtime does not optimise it.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from models import SOURCES, model_files
from timing import BINARY, print_table
from workloads import MODELS, Feed, feeds, open_session, results

LIMIT = 1e-4
# The lengths of the sequences, and whether they are padded on the left.
BATCHES = {"One of 40": ((40,), False), "Padded right": ((12, 5, 1), False), "Padded left": ((3, 17), True)}


def distance(actual: Feed, expected: Feed) -> float:
    """The largest relative L2 error of any output, the padding included."""
    if any(actual[name].shape != wanted.shape for name, wanted in expected.items()):
        return np.inf
    errors = [
        np.linalg.norm(actual[name] - wanted) / (np.linalg.norm(wanted) or 1) for name, wanted in expected.items()
    ]
    return float(np.max(errors))


def measure(key: str, file: Path, optimized: Path) -> Iterator[tuple[str, bool]]:
    """For each batch, with and without a cache: a table's cell, and whether it passes."""
    original, changed = open_session(file), open_session(optimized)
    for lengths, pads_left in BATCHES.values():
        runs = [(feed, results(original, feed)) for feed in feeds(key, file, lengths, pads_left)]
        error = float(np.max([distance(results(changed, feed), expected) for feed, expected in runs]))
        if error <= LIMIT:
            yield f"{error:.1e}", True
            continue
        plain = open_session(file, optimizes=False)
        noise = max(distance(results(plain, feed), expected) for feed, expected in runs)
        yield f"**{error:.1e}, missed** (its own noise: {noise:.1e})", error <= 2 * noise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SOURCES, default=MODELS)
    rows, passes = [], True
    for key in parser.parse_args().models:
        for file in model_files(key):
            with tempfile.TemporaryDirectory() as scratch:
                optimized = Path(scratch) / file.name
                subprocess.run([BINARY, "optimize", file, "-o", optimized], check=True, stdout=subprocess.DEVNULL)
                cells = list(measure(key, file, optimized))
            passes &= all(passed for _, passed in cells)
            rows.append([f"{key}, {file.stem}", *(text for text, _ in cells)])
    print_table(["Model", *BATCHES], rows)
    sys.exit(0 if passes else "an optimised model differs from its input")


if __name__ == "__main__":
    main()
