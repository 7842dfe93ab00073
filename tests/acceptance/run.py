"""Converts the five families, runs them in the real Transformers.js clients, and prints Markdown tables.

Needs onnxq with its `convert` extra, Node.js 20 and Chromium. Exits 1 if a row fails. See docs/acceptance.md.
"""

import argparse
import base64
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import huggingface_hub
import numpy as np
import sample_configs
import transformers
from compare import compare
from families import FAMILIES, draw_picture, torch_arrays

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("ONNXQ_CACHE") or Path.home() / ".cache" / "onnxq") / "models" / "acceptance"
PACKAGES = {"tjs4": "tjs4", "tjs3": "tjs3", "tjs2": "@xenova/transformers"}
JOB_SECONDS = 1800


def log(text):
    print(text, file=sys.stderr, flush=True)


def variants(family):
    """Each way to convert the family: its name, its options, and its runs as (client, place, dtype)."""

    def everywhere(client, *dtypes):
        return [(client, place, dtype) for place in ("Node", "Chromium") for dtype in dtypes]

    is_gpt2 = family.name == "gpt2"
    q8 = everywhere("tjs4", "q8") + (everywhere("tjs3", "q8") if is_gpt2 else [])
    yield "sample config", ["--config", sample_configs.sample_path(family.name), "--modes", "q8"], q8
    yield "default", ["--modes", "q8", "q4", "fp16"], [*q8, *everywhere("tjs4", "q4"), ("tjs4", "Node", "fp16")]
    if is_gpt2:
        yield "--target tjs2", ["--target", "tjs2", "--modes", "q8"], everywhere("tjs2", "q8")


def install_clients():
    stamp, lock = HERE / "node_modules" / ".package-lock.json", HERE / "package-lock.json"
    if not stamp.exists() or stamp.stat().st_mtime < lock.stat().st_mtime:
        subprocess.run([find_program("npm"), "ci", "--no-audit", "--no-fund"], cwd=HERE, stdout=sys.stderr, check=True)


def find_program(*names):
    for name in names:
        if name and (path := shutil.which(name)):
            return path
    sys.exit(f"error: {names[-1]} is not on PATH\nhint:  install it; docs/acceptance.md lists what is needed")


def convert(*arguments):
    command = [sys.executable, "-m", "onnxq", "convert", *map(str, arguments)]
    return subprocess.run(command, stdout=sys.stderr, check=False).returncode == 0


def find_checkpoint(family):
    """The checkpoint's name or folder, and its description."""
    for name in family.checkpoints:
        try:
            huggingface_hub.hf_hub_download(name, "config.json")
            return name, name
        except OSError:
            log(f"{name} cannot be downloaded")
    if family.stand_in is None:
        sys.exit(f"error: no checkpoint of {family.name} can be downloaded\nhint:  check the connection")
    folder = CACHE / f"{family.name}-stand-in"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        transformers.logging.set_verbosity_error()  # it would list every random weight
        family.stand_in(partial)
        partial.rename(folder)
    return str(folder), f"stand-in: {family.stand_in.__doc__}"


def export_once(family, checkpoint, fresh):
    folder = CACHE / f"{Path(checkpoint).name}-onnx"
    if fresh and folder.exists():
        shutil.rmtree(folder)
    config = sample_configs.sample_path(family.name)
    if not (folder / "config.json").exists() and not convert(
        checkpoint, "-o", folder, "--export", "--float-only", "--config", config
    ):
        sys.exit(f"error: cannot export {checkpoint}")
    return folder


class ClientError(Exception):
    pass


def run_client(job, work):
    """The job's text, if it has one, and its arrays."""
    job_file, result_file = work / "job.json", work / "result.json"
    job_file.write_text(json.dumps(job))
    command = [find_program("node"), HERE / "client.js", job_file, result_file]
    try:
        # The runtimes print thousands of harmless warnings, so show their output only on failure.
        process = subprocess.run(command, capture_output=True, timeout=JOB_SECONDS, check=False)
    except subprocess.TimeoutExpired as error:
        raise ClientError(f"no result after {JOB_SECONDS} s") from error
    crash = {"error": f"the client ended with status {process.returncode}"}
    result = crash if process.returncode else json.loads(result_file.read_text())
    if "error" in result:
        log(process.stderr[-3000:].decode(errors="replace"))
        raise ClientError(result["error"][:300])
    return result.get("text"), {
        name: np.frombuffer(base64.b64decode(array["base64"]), np.float32).reshape(array["dims"])
        for name, array in result["arrays"].items()
    }


def client_name(client, place):
    package = json.loads((HERE / "node_modules" / PACKAGES[client] / "package.json").read_text())
    return f"{package['version']}, {place}"


def check_family(family, args, work, report):
    checkpoint, description = find_checkpoint(family)
    floats = export_once(family, checkpoint, args.fresh)
    picture = work / "picture.png"
    draw_picture(picture)
    job = {**family.inputs, "task": family.task, "image": str(picture)}

    def run(repository, client, place, dtype):
        log(f"{family.name}: {repository.name}, {dtype} in {client_name(client, place)}")
        where = {"models": str(repository.parent), "model": repository.name, "client": client, "dtype": dtype}
        return run_client({**job, **where, "chromium": args.chromium if place == "Chromium" else None}, work)

    try:
        text, reference = run(floats, "tjs4", "Node", "fp32")
    except ClientError as error:
        report.add(family.name, "float", "fp32", client_name("tjs4", "Node"), str(error), False)
        return
    report.models.append([family.name, description, "" if text is None else json.dumps(text, ensure_ascii=False)])
    job["tokens"] = reference["logits"].argmax(-1).tolist() if "logits" in reference else None
    outcome = compare(torch_arrays(family, checkpoint, picture, job["tokens"]), reference, "fp32")
    report.add(family.name, "float, against PyTorch", "fp32", client_name("tjs4", "Node"), *outcome)

    for name, options, runs in variants(family):
        repository = work / name.split()[-1]
        if not convert(floats, "-o", repository, *options):
            report.add(family.name, name, "", "", "onnxq convert failed", False)
            continue
        if "--config" in options:
            problems = sample_configs.disagreements(family.name, repository)
            agreement = f"{len(sample_configs.listed_models(family.name))} sub-models and the config agree with it"
            report.add(family.name, name, "q8", "", "; ".join(problems) or agreement, not problems)
        for client, place, dtype in runs:
            try:
                outcome = compare(reference, run(repository, client, place, dtype)[1], dtype)
            except ClientError as error:
                outcome = str(error), False
            report.add(family.name, name, dtype, client_name(client, place), *outcome)
        shutil.rmtree(repository)


class Report:
    def __init__(self):
        self.models, self.rows, self.passed = [], [], True

    def add(self, family, variant, dtype, client, result, passed):
        self.rows.append([family, variant, dtype, client, result, "pass" if passed else "**FAIL**"])
        self.passed &= bool(passed)
        log(_table_row(self.rows[-1]))

    def __str__(self):
        tables = [
            (["Family", "Checkpoint", "The float model's output"], self.models),
            (["Family", "Conversion", "dtype", "Transformers.js", "Against the float model", "Verdict"], self.rows),
        ]
        return "\n\n".join("\n".join(map(_table_row, [head, ["---"] * len(head), *rows])) for head, rows in tables)


def _table_row(cells):
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def main():
    names = [family.name for family in FAMILIES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=names, default=names)
    parser.add_argument("--fresh", action="store_true", help="export again, instead of using the cached float models")
    args = parser.parse_args()
    args.chromium = find_program(os.environ.get("CHROMIUM"), "google-chrome", "chromium-browser", "chromium")
    install_clients()
    CACHE.mkdir(parents=True, exist_ok=True)

    report = Report()
    for family in FAMILIES:
        if family.name in args.families:
            with tempfile.TemporaryDirectory(prefix="work-", dir=CACHE) as work:
                check_family(family, args, Path(work), report)
    print(report)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
