"""The ``onnxq tune`` command."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .. import _core
from .._measure import COLUMN_HELP, DATA_HELP, DEFAULT_SAMPLES
from .._terminal import ProgressLog, run_command, warn
from . import Request, run
from .summary import summary_text


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnxq tune",
        description="Give each weight 2, 4, 8 or 16 bits, so that the q4 variant is the best that meets a budget.",
    )
    add = parser.add_argument
    add("input", metavar="INPUT", type=Path, help="a model, a folder of models or a Transformers.js repository")
    add("-o", "--output", metavar="DIR", type=Path, required=True, help="for the model, its recipe and its calibration")
    add("--max-size", metavar="SIZE", help="the least error within this size, such as 80MB, over all files")
    add("--max-kl", metavar="X", type=float, help="the least size whose logits are within this KL divergence")
    add("--min-cosine", metavar="X", type=float, help="the least size whose embeddings keep this cosine")
    add("--data", metavar="PATH", type=Path, help=DATA_HELP)
    add("--column", metavar="[ROLE=]NAME", action="append", default=[], help=COLUMN_HELP)
    add("--calibration", metavar="FILE", type=Path, help="use these statistics; --data should then be other data")
    add("--c", dest="calibration", type=Path, help=argparse.SUPPRESS)  # a prefix that --column would make ambiguous
    add("--target", metavar="NAME", help="the runtimes that must load the output, as for quantize")
    add("--html", metavar="FILE", type=Path, help="also write the report as one self-contained page")
    add("--samples", metavar="N", type=int, default=DEFAULT_SAMPLES, help="use at most N inputs (default: %(default)s)")
    add("--threads", metavar="N", type=int, default=0, help="threads (default: all cores)")
    add("--json", action="store_true", help="print the report as JSON")
    return parser


def main(argv: list[str]) -> int:
    """Runs the command on the arguments after its verb, and returns the exit status."""

    def parse() -> argparse.Namespace:
        options = vars(_parser().parse_args(argv))
        if options["max_size"] is not None:
            options["max_size"] = _core.parse_size("--max-size", options["max_size"])
        return argparse.Namespace(json=options.pop("json"), request=Request(**options))

    return run_command(parse, _tune)


def _tune(options: argparse.Namespace) -> tuple[str, int]:
    report = run(options.request, ProgressLog())
    warn(report["warnings"])
    return json.dumps(report, indent=2, allow_nan=False) if options.json else summary_text(report), 0
