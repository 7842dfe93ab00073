"""`quantize -o NAME.onnx` writes one model in one mode to that file."""

import json

import harness
import numpy as np
import onnx
import pytest
from cases import Graph

FEED = {"x": np.ones((1, 64), np.float32)}


@pytest.fixture
def model(tmp_path):
    g = Graph("main", np.random.RandomState(0))
    g.output(g.linear(g.input("x", [1, 64]), "w", 64, 256), [1, 256])
    return harness.save(g.model(), tmp_path / "in")


@pytest.mark.parametrize("mode", ["q8", "q4", "fp16"])
def test_it_has_the_usual_bytes_and_no_other_file(model, tmp_path, mode):
    output = tmp_path / "new" / "small.v2.onnx"
    report = json.loads(harness.run("quantize", model, "--modes", mode, "-o", output, "--json").stdout)
    assert (report["models"][0]["variants"][0]["path"], report["config"]) == (str(output), "")
    usual = harness.quantize(model, tmp_path / "usual", modes=[mode])[mode]
    assert harness.contents(output.parent) == {output.name: usual.read_bytes()}


def test_data_files_and_the_recipe_follow(model, tmp_path):
    flags = ["--modes", "fp16", "--max-file-size", "20kB", "--save-recipe", "plan.json"]
    assert "Wrote 1 variant" in harness.run("quantize", model.parent, *flags, "-o", "a.onnx", cwd=tmp_path).stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.onnx", "a.onnx_data", "in", "plan.json"]
    harness.run("quantize", model, "--recipe", "plan.json", "-o", "b.onnx", cwd=tmp_path)
    harness.assert_close(harness.infer(tmp_path / "b.onnx", [FEED]), harness.infer(model, [FEED]), 0.01)


def test_a_name_that_clients_take_for_another_mode_is_warned_of(model, tmp_path):
    assert "take it for q4" in harness.run("quantize", model, "--modes", "q8", "-o", tmp_path / "a_q4.onnx").stderr
    assert "take it" not in harness.run("quantize", model, "--modes", "q4", "-o", tmp_path / "a_q4.onnx").stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("model.onnx --modes q8 q4 -o a.onnx", 2, "several modes"),
        (". --modes q8 -o a.onnx", 2, "several models"),
        ("model.onnx --modes q8 -o ./model.onnx", 2, "replace the input"),
        ("split.onnx --modes q8 -o a.onnx", 1, "overwrite the input"),
        ("model.onnx --modes q8 -o a.onnx --dry-run", 0, ""),
    ],
)
def test_nothing_is_lost(model, arguments, status, message):
    onnx.save(onnx.load(model), model.with_name("split.onnx"), save_as_external_data=True, location="a.onnx_data")
    before = harness.contents(model.parent)
    assert message in harness.run("quantize", *arguments.split(), status=status, cwd=model.parent).stderr
    assert harness.contents(model.parent) == before
