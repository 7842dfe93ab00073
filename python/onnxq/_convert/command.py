"""The command line of ``onnxq convert``."""

from __future__ import annotations

import argparse
from pathlib import Path

from .. import _core
from .._terminal import WRONG_USAGE
from ..errors import Error
from . import building, companions, quantizer, repository
from .log import say
from .source import Source


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnxq convert",
        usage="%(prog)s MODEL -o DIR [options] [quantize options]",
        description="Turn a model into a quantized repository that Transformers.js loads.",
        epilog="Other options, such as --modes, --calibrate and --target, go to `onnxq quantize`; see its --help. "
        "Put them after MODEL.",
        allow_abbrev=False,
    )
    parser.add_argument("model", metavar="MODEL", help="a folder, or a model's name or URL on the Hugging Face Hub")
    parser.add_argument(
        "-o", "--output", "--output_folder", metavar="DIR", type=Path, required=True, help="the folder to write"
    )
    parser.add_argument("--revision", help="a branch, tag or commit on the Hub")
    parser.add_argument("--export", action="store_true", help="export with PyTorch, even if there is another way")
    parser.add_argument("--task", help="convert for this task, such as feature-extraction (default: from config.json)")
    parser.add_argument(
        "--trust-remote-code",
        "--trust_remote_code",
        action="store_true",
        help="run Python code that comes with the model",
    )
    floats = parser.add_mutually_exclusive_group()
    floats.add_argument("--float-only", "--float_only", action="store_true", help="write only the float models")
    floats.add_argument("--no-float", "--no_float", action="store_true", help="write only the variants")
    return parser


def _build(source: Source, args: argparse.Namespace, quantize_arguments: list[str]) -> int | None:
    """The exit status, unless the model is to be exported or its ONNX files are taken."""
    has_code = args.trust_remote_code and "auto_map" in source.read_json("config.json")
    if args.export or has_code or not source.safetensors() or (not args.task and building.has_own_models(source)):
        return None
    flags = {"--float-only": args.float_only, "--no-float": args.no_float, f"--task={args.task}": args.task}
    arguments = [f"--output={args.output}", *(flag for flag, is_given in flags.items() if is_given)]
    outcome = building.build(source, arguments + quantize_arguments)
    if isinstance(outcome, int):
        return outcome
    say(f"{outcome}\nturning to the exporter")
    return None


def _convert(args: argparse.Namespace, quantize_arguments: list[str]) -> int:
    options = quantizer.Options.parse(quantize_arguments)
    if status := quantizer.check(options):
        return status
    if options.calibrate and args.float_only:
        say("error: --calibrate is for the variants, and --float-only writes none\nhint:  give one of them")
        return WRONG_USAGE
    quantizer.check_samples(options)
    wanted = options.wanted_parts()
    _core.check_holds_no_model(args.output)
    source = Source.open(args.model, args.revision)
    if (built := _build(source, args, quantize_arguments)) is not None:
        return built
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
    floats = list((args.output / "onnx").iterdir())
    if not args.float_only and (status := quantizer.run(args.output, options.arguments)):
        say(f"hint:  the float models are in {args.output}; `onnxq quantize` on that folder goes on from here")
        return status
    for file in floats if args.no_float else ():
        file.unlink()
    companions.add_model_card(source, args.output)
    return 0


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
        extra = "hub" if error.name == "huggingface_hub" else "convert"
        hint = f'install onnxq with its extra: pip install ".[{extra}]" in a clone'
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        hint = "check the path, its permissions and the free disk space"
    say(f"error: {message}" + (f"\nhint:  {hint}" if hint else ""))
    return 1
