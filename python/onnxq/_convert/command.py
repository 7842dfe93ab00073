"""The command line of ``onnxq convert``."""

from __future__ import annotations

import argparse
from pathlib import Path

from ..errors import Error
from . import quantizer, repository
from .log import say
from .source import Source


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnxq convert",
        usage="%(prog)s MODEL -o DIR [options] [quantize options]",
        description="Turn a model into a quantized repository that Transformers.js loads.",
        epilog="Other options, such as --modes, --config and --target, go to `onnxq quantize`; see its --help. "
        "Put them after MODEL.",
        allow_abbrev=False,
    )
    parser.add_argument("model", metavar="MODEL", help="a model's name on the Hugging Face Hub, or a folder")
    parser.add_argument(
        "-o", "--output", "--output_folder", metavar="DIR", type=Path, required=True, help="the folder to write"
    )
    parser.add_argument("--revision", help="a branch, tag or commit on the Hub")
    parser.add_argument("--export", action="store_true", help="export the checkpoint even if there are ONNX files")
    parser.add_argument("--task", help="export for this task, such as feature-extraction (default: from config.json)")
    parser.add_argument(
        "--trust-remote-code",
        "--trust_remote_code",
        action="store_true",
        help="run Python code that comes with the model",
    )
    parser.add_argument(
        "--float-only", "--float_only", action="store_true", help="write the float repository, and do not quantize"
    )
    return parser


def _convert(args: argparse.Namespace, quantize_arguments: list[str]) -> int:
    options = quantizer.Options.parse(quantize_arguments)
    if status := quantizer.check(options):
        return status
    wanted = options.wanted_parts()
    repository.check_destination(args.output)
    source = Source.open(args.model, args.revision)
    with repository.staging(args.output) as folder:
        repository.build(
            source,
            folder,
            wanted,
            force_export=args.export,
            task=args.task,
            trust_remote_code=args.trust_remote_code,
            variants_follow=not args.float_only,
        )
        if options.dry_run:
            return 0 if args.float_only else quantizer.run(folder, options.arguments)
        repository.publish(folder, args.output)
    if args.float_only:
        return 0
    if status := quantizer.run(args.output, options.arguments):
        say(f"hint:  the float models are in {args.output}; `onnxq quantize` on that folder goes on from here")
    return status


def main(argv: list[str]) -> int:
    """Runs the command on the arguments after the verb, and returns its exit status."""
    try:
        return _convert(*_parser().parse_known_args(argv))
    except SystemExit as stop:  # argparse, after --help or wrong usage
        return int(stop.code or 0)
    except Error as error:
        message, hint = error.message, error.hint
    except ModuleNotFoundError as error:
        message = f"convert needs the Python package {error.name}"
        hint = 'install onnxq with its extra: pip install ".[convert]" in a clone'
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        hint = "check the path, its permissions and the free disk space"
    say(f"error: {message}" + (f"\nhint:  {hint}" if hint else ""))
    return 1
