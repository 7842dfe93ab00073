"""Where `onnxq optimize` writes, and how the other verbs switch the optimiser and report on it."""

import json

import numpy as np
import onnx
import pytest
from harness import assert_close, contents, infer, nodes, output_path, run, save
from onnx import TensorProto, helper, numpy_helper

FEEDS = [{"x": np.random.default_rng(1).standard_normal((3, 64), np.float32)}]


def graph_with_waste():
    """Of its three nodes, the optimiser must leave two."""
    weight = numpy_helper.from_array(np.random.default_rng(0).standard_normal((64, 64), np.float32), "w")
    steps = [("MatMul", ["x", "w"], ["h"]), ("Tanh", ["h"], ["y"]), ("Neg", ["h"], ["unread"])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 64]) for name in "xy")
    graph = helper.make_graph([helper.make_node(*step) for step in steps], "g", [x], [y], [weight])
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.fixture
def model(tmp_path):
    return save(graph_with_waste(), tmp_path)


def report(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def assert_optimized(path):
    assert len(nodes(path)) == 2
    assert_close(infer(path, FEEDS), infer(graph_with_waste(), FEEDS), 1e-6)


@pytest.mark.parametrize("whole_folder", [False, True])
def test_the_default_output_is_no_input_of_a_later_quantize(model, tmp_path, whole_folder):
    (found,) = report("optimize", tmp_path if whole_folder else model)["models"]
    assert found["path"] == str(tmp_path / "optimized" / "model.onnx")
    assert (found["nodes"], found["optimized_nodes"]) == (3, 2)
    assert found["bytes"] == len(contents(tmp_path)["optimized/model.onnx"])
    assert_optimized(found["path"])
    assert onnx.load(model) == graph_with_waste()
    assert [one["input"] for one in report("quantize", tmp_path, "--modes", "q8")["models"]] == [str(model)]


def test_the_output_may_be_a_file(model, tmp_path):
    result = run("optimize", model, "-o", tmp_path / "new" / "fast.onnx", "--target", "ORT")
    assert "optimized from 3 to 2 nodes" in result.stdout
    assert result.stderr == ""
    assert_optimized(tmp_path / "new" / "fast.onnx")
    assert "takes both" in run("optimize", model, "-o", tmp_path / "fast.onnx").stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("model.onnx -o .", "would replace the input"),
        ("model.onnx -o model_q4.onnx", "taken for a q4 variant"),
        (". -o one.onnx", "must be a folder"),
        ("model.onnx --modes q8", "unknown option"),
        ("", "INPUT"),
    ],
)
def test_wrong_usage_writes_nothing(model, tmp_path, arguments, cause):
    before = contents(tmp_path)
    assert cause in run("optimize", *arguments.split(), status=2, cwd=tmp_path).stderr
    assert contents(tmp_path) == before


def test_a_dry_run_writes_nothing(model, tmp_path):
    assert "Dry run" in run("optimize", model, "--dry-run").stdout
    assert list(tmp_path.iterdir()) == [model]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_the_input_is_replaced_if_the_output_names_it(tmp_path, whole_folder):
    path = tmp_path / "model.onnx"
    onnx.save(graph_with_waste(), path, save_as_external_data=True, location="model.onnx_data")
    named = tmp_path if whole_folder else path
    run("optimize", named, "-o", named, "--max-file-size", "2kB")
    assert list(contents(tmp_path)) == ["model.onnx", "model.onnx_data"]
    assert_optimized(path)


def test_a_data_file_that_another_model_reads_is_spared(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(graph_with_waste(), path, save_as_external_data=True, location="model.onnx_data")
    (tmp_path / "twin.onnx").write_bytes(path.read_bytes())
    before = contents(tmp_path)
    assert "model.onnx_data" in run("optimize", path, "-o", path, status=1).stderr
    assert contents(tmp_path) == before


def test_a_repository_gives_a_repository(tmp_path):
    root = tmp_path / "repo"
    save(graph_with_waste(), root / "onnx")
    (root / "config.json").write_text('{"model_type": "toy"}')
    (root / "tokenizer.json").write_text("{}")
    run("quantize", root, "--modes", "q8")
    run("optimize", root, "-o", tmp_path / "out", "--max-file-size", "2kB")
    written = contents(tmp_path / "out")
    assert list(written) == ["config.json", "onnx/model.onnx", "onnx/model.onnx_data", "tokenizer.json"]
    assert json.loads(written["config.json"]) == {
        "model_type": "toy",
        "transformers.js_config": {"use_external_data_format": {"model.onnx": 1}},
    }
    assert_optimized(tmp_path / "out" / "onnx" / "model.onnx")


def test_a_pipeline_gives_a_pipeline(tmp_path):
    save(graph_with_waste(), tmp_path / "unet")
    for name in ("model_index.json", "unet/config.json"):
        (tmp_path / name).write_text("{}")
    for _ in range(2):
        run("optimize", tmp_path)
        assert list(contents(tmp_path / "optimized")) == ["model_index.json", "unet/config.json", "unet/model.onnx"]
    assert len(report("quantize", tmp_path, "--dry-run")["models"]) == 1


@pytest.mark.parametrize(("flags", "optimized"), [([], True), (["--no-optimize"], False), (["--compat"], False)])
def test_quantize_optimizes_unless_told_not_to_and_its_recipe_remembers(model, tmp_path, flags, optimized):
    recipe = tmp_path / "recipe.json"
    first = report("quantize", model, "--modes", "q8", "--save-recipe", recipe, *flags)
    assert json.loads(recipe.read_text())["models"]["model"]["q8"]["optimize"] is optimized
    for found in (first, report("quantize", model, "--recipe", recipe)):
        assert (found["models"][0]["nodes"], found["models"][0]["optimized_nodes"]) == (3, 2 if optimized else 3)


def test_each_variant_of_a_recipe_starts_from_its_own_graph(model, tmp_path):
    recipe = tmp_path / "recipe.json"
    run("quantize", model, "--modes", "q8", "q4", "--no-optimize", "--save-recipe", recipe)
    saved = json.loads(recipe.read_text())
    del saved["models"]["model"]["q4"]["optimize"]
    recipe.write_text(json.dumps(saved))
    assert report("quantize", model, "--recipe", recipe, "-o", tmp_path / "out")["models"][0]["optimized_nodes"] == 2
    assert output_path(tmp_path / "out", "q8").read_bytes() == output_path(tmp_path, "q8").read_bytes()
    assert "holds all of its settings" in run("quantize", model, "--recipe", recipe, "--no-optimize", status=2).stderr


def test_inspect_says_what_the_optimiser_would_do(model):
    found = report("inspect", model)
    assert (found["nodes"], found["optimized_nodes"], found["fusions"]) == (3, 2, [])
    assert "optimized from 3 to 2 nodes" in run("inspect", model).stdout
