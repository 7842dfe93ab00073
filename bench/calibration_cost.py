"""The CPU time and peak memory of calibrating a text generator, with data and without. Prints Markdown."""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from pathlib import Path

from models import fetch
from timing import MB, describe_machine, print_table

TEXT = Path(__file__).resolve().parent / "data" / "calibration.txt"


def cost(arguments: list[str | Path]) -> list[str]:
    """Of one run of the package that Python finds, so that PYTHONPATH can name another version."""
    command = [sys.executable, "-m", "onnxq", *map(str, arguments)]
    silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ, file_actions=silence), 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return [f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss * 1024 / MB:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a model or a repository (default: SmolLM2-135M-Instruct)")
    parser.add_argument("--samples", type=int, default=64)
    parser.add_argument("--threads", type=int, default=0)
    options = parser.parse_args()
    model = options.model or fetch("smollm2")
    if options.threads:
        os.environ["OPENBLAS_NUM_THREADS"] = str(options.threads)

    print(f"{describe_machine()}\n")
    sources: dict[str, list[str | Path]] = {"calibration.txt": ["--data", TEXT], "its own": []}
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--output={folder}/stats.safetensors", f"--samples={options.samples}", f"--threads={options.threads}"]
        rows = [[name, *cost(["calibrate", model, *flags, *data])] for name, data in sources.items()]
    print_table(["Text", "CPU, s", "Peak memory, MB"], rows)


if __name__ == "__main__":
    main()
