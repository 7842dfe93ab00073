"""Runs `onnxq verify` on seven real models, each with q8, q4 and a damaged copy of q8, and prints a Markdown table.

Exits 1 unless every report shows its task's measure and accuracy, no damaged or failing variant is good, and large
models stay within the memory that docs/verify.md states. Needs onnxq's `convert` extra, and Node.js for the device.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxq
import verify_data as data

CACHE = Path(os.environ.get("ONNXQ_CACHE") or Path.home() / ".cache" / "onnxq") / "models" / "acceptance" / "verify"
MOST_MEMORY = 2.5
ONNXQ = [sys.executable, "-m", "onnxq"]


@dataclass(frozen=True)
class Subject:
    repository: str
    task: str
    write_data: Callable[[Path], Path]
    is_labelled: bool = True
    is_large: bool = False  # enough for Python and the runtime themselves not to count


SUBJECTS = {
    "whisper-tiny": Subject("openai/whisper-tiny", "transcription", data.speech),
    "bert-ner": Subject("dslim/bert-base-NER", "token classification", data.tagged_sentences, is_large=True),
    "minilm": Subject("Xenova/all-MiniLM-L6-v2", "embedding", data.paragraphs),
    "ms-marco": Subject("cross-encoder/ms-marco-MiniLM-L6-v2", "ranking", data.queries),
    "smollm2": Subject(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "text generation", data.prose, is_labelled=False, is_large=True
    ),
    "resnet-50": Subject("microsoft/resnet-50", "classification", data.classed_photos),
    "detr": Subject("facebook/detr-resnet-50", "object detection", data.photos_with_objects),
}


def write_variants(key, folder):
    """Returns the float repository, and the folders of its sound and of its damaged variants."""
    repository, sound, damaged = CACHE / key, folder / "sound", folder / "damaged"
    if not (repository / "onnx").is_dir():
        command = [*ONNXQ, "convert", SUBJECTS[key].repository, "-o", repository, "--float-only"]
        subprocess.run(command, check=True, stdout=sys.stderr)
    damaged.mkdir()
    for written in onnxq.quantize(repository / "onnx", sound, modes=["q8", "q4"])["models"]:
        path = Path(written["variants"][0]["path"])
        model = onnx.load(path)
        weights = [one for one in model.graph.initializer if len(one.dims) > 1 and len(one.raw_data) > 100_000]
        for weight in [one for one in weights if one.data_type != onnx.TensorProto.FLOAT][2::4]:
            weight.raw_data = np.random.default_rng(0).permutation(np.frombuffer(weight.raw_data, np.uint8)).tobytes()
        onnx.save(model, damaged / path.name)
    return repository, sound, damaged


def held_bytes(pid):
    """Resident in a process and its children."""
    with suppress(OSError, IndexError):  # it has just ended
        own = int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024
        return own + sum(map(held_bytes, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return 0


def run_verify(*arguments):
    """The report, and the most memory that was held at once."""
    with tempfile.TemporaryFile() as out:
        process, peak = subprocess.Popen([*ONNXQ, "verify", "--json", "--threads", "1", *arguments], stdout=out), 0
        while process.poll() is None:
            peak = max(peak, held_bytes(process.pid))
            time.sleep(0.1)
        if process.returncode not in (0, 3):
            sys.exit(f"verify exited with {process.returncode}")
        out.seek(0)
        return json.load(out), peak


def faults_of(subject, variant):
    task, is_damaged = variant["task"], variant["label"].startswith("damaged")
    if variant["verdict"] == "failed":
        return [] if is_damaged else [variant["reason"]]
    if not task or task["name"] != subject.task or not task["examples"]:
        return [f"the report does not show {subject.task}"]
    checks = {
        "it has no accuracy": subject.is_labelled and not task["accuracy"],
        "the damage does not show in the task": is_damaged and task["changed"]["value"] <= task["limits"][0],
        "it is good": variant["verdict"] == "good" and (is_damaged or task["changed"]["value"] > task["limits"][1]),
    }
    return [fault for fault, found in checks.items() if found]


def check(key, pages):
    """Prints the model's rows, and returns what is wrong."""
    subject, faults = SUBJECTS[key], []
    with tempfile.TemporaryDirectory() as scratch:
        repository, sound, damaged = write_variants(key, Path(scratch))
        Path(scratch, "data").mkdir()
        given = ["--data", subject.write_data(Path(scratch, "data")), "--samples", "36"]
        # The search for layers counts towards the memory. Without it, the task alone has to find the damage.
        layers = [] if subject.is_large else ["--no-layers"]
        report, peak = run_verify(repository, sound, damaged, *given, *layers, "--html", pages / f"{key}.html")
        if key == "bert-ner":
            for flags in ([], ["--estimate"]):
                page = ["--html", pages / f"{key}-wasm{''.join(flags)}.html"]
                on_wasm, _ = run_verify(repository, sound, *given, "--no-layers", "--device", "wasm", *flags, *page)
                print(f"{key} on wasm: {on_wasm['models'][0]['reason']}", file=sys.stderr)
                faults += ["q4 is recommended for wasm"] * (on_wasm["dtype"]["model"] == "q4")
                faults += ["the client's runtime did not run"] * (not flags and not on_wasm["device"]["runtime"])

    size = sum(model["reference"]["size"] for model in report["models"])
    if subject.is_large and peak > MOST_MEMORY * size:
        faults.append(f"it held {peak / size:.1f} times the float model")
    for model in (*report["models"], *report["chains"]):
        faults += [
            f"{model['name']} {one['label']}: {why}" for one in model["variants"] for why in faults_of(subject, one)
        ]
    for variant in (report["chains"] or report["models"])[0]["variants"]:
        memory = f"{peak / 1e6:.0f} MB, {peak / size:.1f}x"
        print(f"| {key} | {memory} | {variant['label']} | {variant['verdict']} | {variant['reason']} |", flush=True)
    return [f"{key}: {fault}" for fault in faults]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--pages", type=Path, default=Path("build/verify-pages"), help="where the HTML reports go")
    options = parser.parse_args()
    options.pages.mkdir(parents=True, exist_ok=True)
    print("| Model | Memory | Variant | Verdict | Reason |\n| --- | --- | --- | --- | --- |")
    faults = [fault for key in options.models for fault in check(key, options.pages)]
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
