"""The ``onnxq verify`` command."""

from __future__ import annotations

import argparse
import dataclasses
import json
from pathlib import Path

from .._measure import COLUMN_HELP, ColumnChoice, check_options
from .._terminal import GATE_FAILED, run_command, show_progress
from . import DEFAULT_SAMPLES, DEVICES, build_report, check_device
from .table import render


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnxq verify",
        description="Run a float model and its quantized variants in ONNX Runtime, and compare them.",
        epilog="Exit status: 0 passed, 1 bad input, 2 wrong usage, 3 a variant missed a limit or did not run.",
    )
    add = parser.add_argument
    add("model", metavar="FLOAT", type=Path, help="a model, a folder of models or a Transformers.js repository")
    add(
        "quantized",
        metavar="QUANTIZED",
        type=Path,
        nargs="*",
        default=[],
        help="files or folders (default: beside FLOAT)",
    )
    add("--data", metavar="PATH", type=Path, help="text, tables, images, audio or .npz inputs: a file or a folder")
    add("--d", dest="data", type=Path, help=argparse.SUPPRESS)  # a prefix that --device would make ambiguous
    add("--column", metavar="[ROLE=]NAME", action="append", default=[], help=COLUMN_HELP)
    add("--device", choices=DEVICES, help="recommend for this device of Transformers.js; npm may download its runtime")
    add("--estimate", action="store_true", help="judge the device by the models' operators, without Node")
    add("--html", metavar="FILE", type=Path, help="also write the report as one self-contained page")
    add("--json", action="store_true", help="print the report as JSON")
    add("--max-kl", metavar="X", type=float, help="fail if the KL divergence of a variant's logits is above X")
    add("--min-cosine", metavar="X", type=float, help="fail if the cosine of a variant's embeddings is below X")
    add("--samples", metavar="N", type=int, default=DEFAULT_SAMPLES, help="use at most N inputs (default: %(default)s)")
    add("--no-layers", action="store_true", help="skip the search for the layers that cause the error")
    add("--threads", metavar="N", type=int, default=0, help="threads for ONNX Runtime (default: all cores)")
    return parser


def main(argv: list[str]) -> int:
    """Runs the command on the arguments after its verb, and returns the exit status."""

    def parse() -> argparse.Namespace:
        options = _parser().parse_intermixed_args(argv)
        check_options(options.max_kl, options.min_cosine, options.samples, options.threads)
        ColumnChoice.parse(options.column, options.data)
        check_device(options.device, options.estimate)
        return options

    return run_command(parse, _verify)


def _verify(options: argparse.Namespace) -> tuple[str, int]:
    report = build_report(
        options.model,
        options.quantized,
        data=options.data,
        html=options.html,
        max_kl=options.max_kl,
        min_cosine=options.min_cosine,
        samples=options.samples,
        layers=not options.no_layers,
        threads=options.threads,
        column=options.column,
        device=options.device,
        estimate=options.estimate,
        progress=show_progress,
    )
    text = json.dumps(dataclasses.asdict(report), indent=2, allow_nan=False) if options.json else render(report)
    return text, 0 if report.passed else GATE_FAILED
