"""Installs the packed tarball outside the checkout, has it convert SmolLM2 and quantize MiniLM, compares its files with
the native program's, and runs them in Transformers.js. Prints Markdown, and exits 1 if a check fails.
"""

import filecmp
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import DEFAULT_MODES, ROOT, TWO_BIT_MODES, run
from huggingface_hub import snapshot_download
from models import SOURCES, fetch
from timing import print_table

SMOLLM2 = SOURCES["smollm2"].repository
MODES = ("--modes", *DEFAULT_MODES, *TWO_BIT_MODES)
LEAST_COSINE = {"q8": 0.98, "q4": 0.9}


def within(folder, *words):
    return subprocess.run(words, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(folder):
    version = json.loads((ROOT / "npm" / "package.json").read_text())["version"]
    client = json.loads((ROOT / "tests" / "acceptance" / "package.json").read_text())["dependencies"]["tjs4"]
    (folder / "package.json").write_text('{"type": "module"}')
    tarball = ROOT / "build" / f"onnxq-{version}.tgz"
    within(folder, "npm", "install", "--silent", "--ignore-scripts", "--no-audit", tarball, client.removeprefix("npm:"))


def same_bytes(what, ours, native):
    names = sorted(path.name for path in (native / "onnx").iterdir())
    same, _, _ = filecmp.cmpfiles(ours / "onnx", native / "onnx", names, shallow=False)
    return f"{what}: files with the native bytes", f"{len(same)} of {len(names)}", 0 < len(same) == len(names)


def checks(folder):
    install(folder)
    within(folder, "npx", "--no", "onnxq", "convert", SMOLLM2, "-o", "models/smol", *MODES)
    checkpoint = snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"])
    run("convert", checkpoint, "-o", folder / "native" / "smol", *MODES)
    yield same_bytes("SmolLM2", folder / "models" / "smol", folder / "native" / "smol")

    for place in ("models", "native"):
        shutil.copytree(fetch("minilm"), folder / place / "minilm")
    within(folder, "npx", "--no", "onnxq", "quantize", "models/minilm", *MODES)
    run("quantize", folder / "native" / "minilm", *MODES)
    yield same_bytes("MiniLM", folder / "models" / "minilm", folder / "native" / "minilm")

    shutil.copy(Path(__file__).with_name("pipelines.js"), folder)
    results = json.loads(within(folder, "node", "pipelines.js", folder / "models"))
    for dtype, answer in results["answers"].items():
        yield f"SmolLM2 in {dtype}: the capital of France", json.dumps(answer), "Paris" in answer
    for dtype, least in LEAST_COSINE.items():
        cosine = np.dot(results["embeddings"][dtype], results["embeddings"]["fp32"])
        yield f"MiniLM in {dtype}: cosine with float", f"{cosine:.4f}", cosine >= least


def main():
    with tempfile.TemporaryDirectory(prefix="onnxq-npm-") as scratch:
        rows = list(checks(Path(scratch)))
    print_table(["Check", "Found", "Result"], [[*row, "passed" if passed else "**failed**"] for *row, passed in rows])
    return not all(passed for *_, passed in rows)


if __name__ == "__main__":
    sys.exit(main())
