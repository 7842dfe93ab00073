"""The quantize options, which the native command line declares and convert passes on."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import helper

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
            # The native reader judges the file. A search for keys works on every layout that it accepts.
            data = Path(self.config).read_bytes()
            text = data.decode(json.detect_encoding(data), errors="replace")
            wanted |= layout.OPTIONAL.intersection(re.findall(r'"(\w+)"\s*:', text))
        return wanted


def run(path: Path, arguments: list[str]) -> int:
    name = f"./{path}" if str(path).startswith("-") else str(path)
    return _core.main(["quantize", name, *arguments])


def check(options: Options) -> int:
    """Tries the options on an empty model, so that a typo costs no export. Prints the error, and returns the status."""
    with tempfile.TemporaryDirectory() as folder:
        probe, log = Path(folder, "model.onnx"), Path(folder, "log")
        x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "probe", [x], [y])
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)]), probe)

        # Only wrong usage counts at first: patterns and recipes may fail because the probe is not their model.
        with _output_to(log):
            status = run(Path(folder, "absent"), options.arguments)
        if status != _USAGE_ERROR:
            with _output_to(log):
                status = run(probe, ["--dry-run", "--config", options.config]) if options.config else 0
        if status:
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
