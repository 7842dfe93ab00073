"""What version 0.1.0 (commit f251de3) accepted or made still works: command lines, configs, recipes, a calibration.

tests/data/released holds its files, and in runs.json what it did with each command line. They are a promise, so a
failure here is mended in onnxq. Only to add a sample, run this file with that version's program and package:

    ONNXQ_BINARY=OLD/build/onnxq PYTHONPATH=OLD/python python tests/e2e/test_released.py

tests/install/released_program.cc and tests/python/released_program.py do the same for the two libraries.
"""

import hashlib
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import released_model
from cases import CASES
from harness import ROOT, TOLERANCE, contents, infer, interface, nodes, relative_error, run, save

SAMPLES = ROOT / "tests" / "data" / "released"
FEEDS = released_model.feeds(8, seed=2)
CALIBRATED = "--calibration calibration.safetensors"
# Q, K and V each get a scheme of their own, which one fused product could not honour.
EDITS = "--set k.weight=int8 --keep v.weight"

RECIPES = {
    "recipe.json": f"--modes fp16 q8 q4 q4f16 bnb4 {EDITS}",
    "recipe-compat.json": "--modes q8 q4 --compat",
    "recipe-calibrated.json": f"--modes q8 q4 {CALIBRATED} --static",
}
CONFIGS = {
    "config-flat.json": {"per_channel": True, "reduce_range": True},
    "config-by-mode.json": {"fp16": {}, "q8": {"per_channel": False}, "q4": {"block_size": 16}},
    "config-options.json": {"modes": ["uint8", "bnb4"], "quant_type": 0, "op_block_list": ["Conv"]},
}
QUANTIZE = [
    "",
    "--modes q2 q2f16 --target ort",
    "--target tjs2",
    "--modes q8 q4 --target wasm --threads 1 --memory 16MiB",
    "--modes q4 --target tjs4 --max-file-size 10kB",
    "--compat --per_channel",
    "--modes q8 --per-channel no --reduce_range --weight_type QUInt8",
    "--modes q4 bnb4 --method rtn --block_size 16 --no_is_symmetric --accuracy_level 0 --quant_type 0",
    "--mode q4 --no --op Conv --block=0",
    f"--modes q4 {EDITS} --dry-run",
    f"--modes fp16 q8 q4 q4f16 bnb4 {CALIBRATED}",
    f"--modes q8 uint8 {CALIBRATED} --static",
    f"--modes q8 {CALIBRATED} --static minmax",
    f"--modes int8 {CALIBRATED} --static percentile",
    "--recipe recipe.json",
    "--recipe recipe-compat.json",
    f"--recipe recipe-calibrated.json {CALIBRATED}",
    *(f"--config {name}" for name in CONFIGS),
]
COMMANDS = [
    *(f"quantize float/model.onnx -o out --json {flags}".strip() for flags in QUANTIZE),
    "--input_folder float --output_folder out --modes q8 --json",
    "quantize float --output out --modes q4 --save-recipe out/saved.json --json",
    "inspect float/model.onnx --json",
    "quantize absent.onnx",
    "quantize float --modes q5",
    "quantize float --recipe recipe.json --compat",
    "inspect recipe.json",
]


def prepare(folder):
    shutil.copytree(SAMPLES, folder, dirs_exist_ok=True)
    return save(released_model.build(), folder / "float")


def keys_of(value, place=""):
    """Such as ".models[].input:str", for each value that is no container."""
    if isinstance(value, dict):
        return {key for name, item in value.items() for key in keys_of(item, f"{place}.{name}")}
    if isinstance(value, list):
        return {f"{place}[]"}.union(*(keys_of(item, f"{place}[]") for item in value))
    return {f"{place}:{type(value).__name__}"}


def error_of(variant, source):
    pairs = zip(infer(variant, FEEDS), infer(source, FEEDS), strict=True)
    return float(np.mean([relative_error(got["features"], wanted["features"]) for got, wanted in pairs]))


def perform(command, folder):
    """What the command did, and its report."""
    source = prepare(folder)
    result = run(*command.split(), status=None, cwd=folder)
    report = json.loads(result.stdout or "{}")
    variants = [] if report.get("dry_run", True) else report["models"][0]["variants"]
    assert all(interface(folder / variant["path"]) == interface(source) for variant in variants)
    outcome = {
        "status": result.returncode,
        # How many data files a variant needs follows from its size, which may change.
        "files": " ".join(name for name in contents(folder / "out") if not re.search(r"_data_\d+$", name)),
        "errors": {},
    }
    if "compat" in command:  # Its bytes are fixed, while its errors depend on the processor.
        outcome["sha256"] = [
            hashlib.sha256((folder / variant["path"]).read_bytes()).hexdigest() for variant in variants
        ]
    else:
        outcome["errors"] = {one["mode"]: round(error_of(folder / one["path"], source), 5) for one in variants}
    return outcome, report


def recorded():
    return json.loads((SAMPLES / "runs.json").read_text())


def report_keys(folder):
    """Of a model with weights large enough for every list in a report to have an item."""
    save(CASES["plain_mlp"]()[0], folder)
    commands = {
        "quantize": "quantize model.onnx --modes q4 --keep w1 --max-file-size 10kB --json",
        "inspect": "inspect model_q4.onnx --json",
    }
    return {verb: sorted(keys_of(json.loads(run(*line.split(), cwd=folder).stdout))) for verb, line in commands.items()}


def test_the_model_has_the_bytes_that_the_samples_were_made_from():
    assert hashlib.sha256(released_model.build().SerializeToString()).hexdigest() == recorded()["sha256"]


@pytest.mark.parametrize(
    "command", [pytest.param(line, marks=[pytest.mark.newest] * ("--target ort" in line)) for line in COMMANDS]
)
def test_a_command_does_what_it_did(tmp_path, command):
    before = recorded()["commands"][command]
    now, report = perform(command, tmp_path)
    assert (now["status"], now["files"]) == (before["status"], before["files"])
    assert list(now["errors"]) == list(before["errors"])
    assert now.get("sha256") == before.get("sha256")
    for mode, error in now["errors"].items():
        # Rounding float16 elsewhere, or another runtime's kernels, moves a small error by more than a half.
        assert error <= min(1.5 * before["errors"][mode] + 0.003, TOLERANCE[mode]), mode

    variants = [variant for model in report.get("models", []) for variant in model["variants"]]
    warnings = [*report.get("warnings", []), *(text for variant in variants for text in variant["warnings"])]
    stale = "another model|saw no input|recipe|calibration|matched no weight|op_types|no node has fixed|cannot be"
    assert [text for text in warnings if re.search(stale, text)] == []


def test_reports_keep_their_keys_and_types(tmp_path):
    for verb, keys in report_keys(tmp_path).items():
        assert set(recorded()["keys"][verb]) <= set(keys)


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_is_written_back_as_it_was(tmp_path, name):
    prepare(tmp_path)
    run("quantize", "float", "--config", name, cwd=tmp_path)
    assert (tmp_path / "float" / "quantize_config.json").read_text() == (SAMPLES / name).read_text()


@pytest.mark.parametrize("name", RECIPES)
def test_each_weight_gets_the_scheme_that_a_recipe_names(tmp_path, name):
    prepare(tmp_path)
    saved = json.loads((SAMPLES / name).read_text())
    for variant in saved["models"]["model"].values():
        variant["overrides"] = []  # They would give the edited weights their schemes whatever the plan said.
    (tmp_path / name).write_text(json.dumps(saved))
    flags = CALIBRATED.split() if CALIBRATED in RECIPES[name] else []
    run("quantize", "float", "--recipe", name, "--save-recipe", "again.json", *flags, cwd=tmp_path)

    again = json.loads((tmp_path / "again.json").read_text())["models"]["model"]
    for mode, variant in saved["models"]["model"].items():
        assert again[mode].pop("optimize") is not variant["compat"]
        assert variant.pop("weights").items() <= again[mode].pop("weights").items()
        assert variant.items() <= again[mode].items()


def test_the_calibration_still_gives_each_convolution_fixed_ranges(tmp_path):
    prepare(tmp_path)
    run("quantize", "float", "--modes", "q8", *CALIBRATED.split(), "--static", cwd=tmp_path)
    variant = tmp_path / "float" / "model_quantized.onnx"
    unpacked = {node.output[0] for node in nodes(variant, "DequantizeLinear")}
    assert [set(node.input[:2]) <= unpacked for node in nodes(variant, "Conv")] == [True, True]


def record(scratch):
    import onnxq

    SAMPLES.mkdir(exist_ok=True)
    source = save(released_model.build(), scratch / "float")
    for index, feed in enumerate(released_model.feeds(16, seed=1)):
        (scratch / "feeds").mkdir(exist_ok=True)
        np.savez(scratch / "feeds" / f"{index:02}.npz", **feed)
    onnxq.calibrate(source, SAMPLES / "calibration.safetensors", data=scratch / "feeds", threads=1)
    for name, flags in RECIPES.items():
        run("quantize", source, "-o", scratch / name, "--save-recipe", name, *flags.split(), cwd=SAMPLES)
    for name, config in CONFIGS.items():
        (scratch / "given.json").write_text(json.dumps(config))
        run("quantize", source, "-o", scratch / name, "--config", scratch / "given.json")
        shutil.copy(scratch / name / "quantize_config.json", SAMPLES / name)

    commands = {command: perform(command, scratch / str(index))[0] for index, command in enumerate(COMMANDS)}
    keys = report_keys(scratch / "keys")
    runs = {"sha256": hashlib.sha256(source.read_bytes()).hexdigest(), "keys": keys, "commands": commands}
    (SAMPLES / "runs.json").write_text(json.dumps(runs, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(Path(temporary))
