"""The quantize options, which the native command line declares and convert passes on."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import _core
from .._calibrator import Calibrator
from .._files import scratch_folder
from .._terminal import show_progress, tell
from . import layout

_USAGE_ERROR = 2


@dataclass(frozen=True)
class Options:
    """The arguments as typed, and the few that also decide what is exported and where."""

    arguments: list[str]
    config: str | None
    target: str | None
    dry_run: bool
    calibrate: bool
    data: str | None
    columns: list[str]

    @staticmethod
    def parse(arguments: list[str]) -> Options:
        parser = argparse.ArgumentParser(prog="onnxq convert", add_help=False)
        parser.add_argument("--config")
        parser.add_argument("--target", type=str.lower)
        parser.add_argument("--dry-run", "--dry_run", action="store_true")
        known, _ = parser.parse_known_args(arguments)
        # These give way to the others where a flag is cut short.
        parser = argparse.ArgumentParser(prog="onnxq convert", add_help=False, allow_abbrev=False)
        parser.add_argument("--calibrate", action="store_true")
        parser.add_argument("--data", "--dat", "--da")
        parser.add_argument("--column", "--colum", "--colu", "--col", action="append", default=[])
        parser.parse_known_args(arguments, known)
        return Options(arguments, known.config, known.target, known.dry_run, known.calibrate, known.data, known.column)

    def wanted_parts(self) -> set[str]:
        """The optional parts that the config lists, or that the target loads."""
        wanted = {layout.MERGED} if self.target == "tjs2" else set()
        if self.config is not None:
            wanted |= layout.OPTIONAL.intersection(_core.models_in_config(self.config))
        return wanted


def run(path: Path, arguments: list[str]) -> int:
    name = f"./{path}" if str(path).startswith("-") else str(path)
    with Calibrator(show_progress) as calibrator:
        return _core.main(["quantize", name, *arguments], calibrator)


def check(options: Options) -> int:
    """Tries the options on no model, so that a typo costs no export. Prints wrong usage, and returns its status."""
    with scratch_folder() as folder:
        log = Path(folder, "log")
        with _output_to(log):
            status = run(Path(folder, "absent"), options.arguments)
        if status != _USAGE_ERROR:
            return 0
        tell(log.read_text(encoding="utf-8", errors="replace"), end="")
        return status


def check_samples(options: Options) -> None:
    """Raises what calibrating would about its data and packages, so that it costs no download or export."""
    if options.calibrate:
        with Calibrator(show_progress) as calibrator:
            calibrator.prepare(options.data, 1, options.columns)


@contextlib.contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Redirects the descriptors themselves, since native code does not write through ``sys.stdout``."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with path.open("wb") as file:
            for descriptor in saved:
                os.dup2(file.fileno(), descriptor)
        yield
    finally:
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)
