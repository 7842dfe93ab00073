"""The quantize options, which the native command line declares and convert passes on."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .. import _core
from . import layout

_USAGE_ERROR = 2


@dataclass(frozen=True)
class Options:
    """The arguments as typed, and the few that also decide what is exported and where."""

    arguments: list[str]
    config: str | None
    target: str | None
    dry_run: bool

    @staticmethod
    def parse(arguments: list[str]) -> Options:
        parser = argparse.ArgumentParser(prog="onnxq convert", add_help=False)
        parser.add_argument("--config")
        parser.add_argument("--target", type=str.lower)
        parser.add_argument("--dry-run", "--dry_run", action="store_true")
        known, _ = parser.parse_known_args(arguments)
        return Options(arguments, known.config, known.target, known.dry_run)

    def wanted_parts(self) -> set[str]:
        """The optional parts that the config lists, or that the target loads."""
        wanted = {layout.MERGED} if self.target == "tjs2" else set()
        if self.config is not None:
            wanted |= layout.OPTIONAL.intersection(_core.models_in_config(self.config))
        return wanted


def run(path: Path, arguments: list[str]) -> int:
    name = f"./{path}" if str(path).startswith("-") else str(path)
    return _core.main(["quantize", name, *arguments])


def check(options: Options) -> int:
    """Tries the options on no model, so that a typo costs no export. Prints wrong usage, and returns its status."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with _output_to(log):
            status = run(Path(folder, "absent"), options.arguments)
        if status != _USAGE_ERROR:
            return 0
        sys.stderr.write(log.read_text(encoding="utf-8", errors="replace"))
        return status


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
