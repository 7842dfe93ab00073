"""The ``onnxq calibrate`` command."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .. import _core
from .._measure import COLUMN_HELP, DATA_HELP, DEFAULT_MEMORY, DEFAULT_SAMPLES, ColumnChoice, check_options
from .._terminal import printable, run_command, show_progress, size_text, warn
from . import run


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnxq calibrate",
        description="Run a float model on sample inputs, and save statistics for `onnxq quantize --calibration`.",
    )
    add = parser.add_argument
    add("input", metavar="INPUT", type=Path, help="a model, a folder of models or a Transformers.js repository")
    add(
        "-o", "--output", metavar="STATS", type=Path, required=True, help="the file to write, such as stats.safetensors"
    )
    add("--data", metavar="PATH", type=Path, help=DATA_HELP)
    add("--column", metavar="[ROLE=]NAME", action="append", default=[], help=COLUMN_HELP)
    add("--samples", metavar="N", type=int, default=DEFAULT_SAMPLES, help="use at most N inputs (default: %(default)s)")
    add(
        "--memory", metavar="SIZE", default=DEFAULT_MEMORY, help="for the statistics of one pass (default: %(default)s)"
    )
    add("--threads", metavar="N", type=int, default=0, help="threads for ONNX Runtime (default: all cores)")
    add("--json", action="store_true", help="print the report as JSON")
    return parser


def main(argv: list[str]) -> int:
    """Runs the command on the arguments after its verb, and returns the exit status."""

    def parse() -> argparse.Namespace:
        options = _parser().parse_args(argv)
        check_options(None, None, options.samples, options.threads)
        ColumnChoice.parse(options.column, options.data)
        _core.parse_size("--memory", options.memory)
        return options

    return run_command(parse, _calibrate)


def _calibrate(options: argparse.Namespace) -> tuple[str, int]:
    report = run(
        options.input,
        options.output,
        options.data,
        options.column,
        options.samples,
        options.memory,
        options.threads,
        show_progress,
    )
    warn(report["warnings"])
    if options.json:
        return json.dumps(report, indent=2), 0
    lines = [
        f"{Path(model['input']).name}: the inputs of {model['weights']} weights "
        f"and the ranges of {model['values']} values, on {model['data']}"
        for model in report["models"]
    ]
    lines.append(f"Wrote {report['path']} ({size_text(report['bytes'])}) in {report['seconds']:.1f} s")
    return "\n".join(map(printable, lines)), 0
