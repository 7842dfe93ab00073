"""Finds the runtime that Transformers.js uses on a device, to run it under Node."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from ..._files import scratch_folder
from ..._measure.apart.sessions import Runtime
from ...errors import Error

# For a user whose project has none: the build of Transformers.js 4.3, and WebGPU for Node.
VERSIONS = {"onnxruntime-web": "1.31.0-dev.20260914-8d85527a0", "webgpu": "0.6.2"}
_INSTALL_SECONDS, _START_SECONDS = 300, 60


def client_runtime(device: str, threads: int, progress: Callable[[str], None]) -> tuple[Runtime, bool]:
    """The runtime, and whether its GPU is only emulated. Raises ``Error`` with the reason if it cannot be had."""
    node = shutil.which("node")
    if node is None:
        raise Error("Node.js is not on the PATH")
    name = "onnxruntime-node" if device == "cpu" else "onnxruntime-web"
    packages = [_in_project(one) or _installed(one, progress) for one in (name, *["webgpu"] * (device == "webgpu"))]
    try:
        version = json.loads((packages[0] / "package.json").read_bytes())["version"]
    except (OSError, ValueError, KeyError) as error:
        raise Error(f"{packages[0]} is not a whole package") from error
    command = [node, str(Path(__file__).with_name("serve.mjs")), device, *map(str, packages)]
    runtime = Runtime(f"{name} {version}", command, threads)
    return runtime, bool(runtime.greet(_START_SECONDS).get("software"))


def _in_project(name: str) -> Path | None:
    """As Node would find it from the current folder, preferring the copy that Transformers.js imports."""

    def find(package: str, start: Path) -> Path | None:
        places = (folder / "node_modules" / package for folder in (start, *start.parents))
        return next((place.resolve() for place in places if place.is_dir()), None)

    return find(name, find("@huggingface/transformers", Path.cwd()) or Path.cwd()) or find(name, Path.cwd())


def _installed(name: str, progress: Callable[[str], None]) -> Path:
    """In onnxq's cache, where npm puts it once without running any of its scripts."""
    if name not in VERSIONS:
        raise Error(f"the project has no {name}")
    cache = Path(os.environ.get("ONNXQ_CACHE") or Path.home() / ".cache" / "onnxq") / "runtimes"
    folder, wanted = cache / f"{name}-{VERSIONS[name]}", f"{name}@{VERSIONS[name]}"
    if not folder.is_dir():
        if (npm := shutil.which("npm")) is None:
            raise Error(f"the project has no {name}, and npm is not on the PATH")
        progress(f"downloading {name} with npm")
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with scratch_folder(cache) as scratch:
                partial = scratch / "project"
                flags = ["--prefix", str(partial), "--ignore-scripts", "--no-audit", "--no-fund", "--fetch-retries=0"]
                subprocess.run(
                    [npm, "install", *flags, wanted], check=True, capture_output=True, timeout=_INSTALL_SECONDS
                )
                partial.rename(folder)
        except (OSError, subprocess.SubprocessError) as error:
            if not folder.is_dir():  # else another run was faster
                raise Error(f"`npm install {wanted}` into {cache} failed") from error
    return folder / "node_modules" / name
