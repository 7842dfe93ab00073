"""Saved plans, and overrides of single weights."""

import json

import pytest
from cases import CASES
from harness import contents, nodes, output_path, quantize, run, save, tensors


@pytest.fixture
def model(tmp_path):
    return save(CASES["plain_mlp"]()[0], tmp_path / "in")


@pytest.fixture
def recipe(model, tmp_path):
    quantize(model, tmp_path / "first", "--save-recipe", tmp_path / "recipe.json", modes=["q8", "q4"])
    return tmp_path / "recipe.json"


def float_weights(path):
    return {name for name, value in tensors(path).items() if name in ("w1", "w2") and value.dtype == "float32"}


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--keep w1 --set w2=int8 --set w_*=q4,block=64 --method rtn --per_channel no --weight_type QUInt8",
        "--target ort --modes q2 q4f16 bnb4 --block_size 16 --quant_type 0 --accuracy_level 1 --op_block_list Gather",
        "--modes fp16 --max-file-size 100kB",
        "--modes fp16 q4f16 --keep b* --keep *Constant*",
        "--compat --reduce_range --keep w1",
    ],
)
def test_a_replay_gives_the_same_bytes(tmp_path, flags):
    for name, build in CASES.items():
        save(build()[0], tmp_path / "in", f"{name}_case")
    run(
        "quantize",
        tmp_path / "in",
        "-o",
        tmp_path / "a",
        "--save-recipe",
        tmp_path / "a" / "recipe.json",
        *flags.split(),
    )
    replay = ["--recipe", tmp_path / "a" / "recipe.json", "--save-recipe", tmp_path / "b" / "recipe.json"]
    run("quantize", tmp_path / "in", "-o", tmp_path / "b", *replay)
    first, second = contents(tmp_path / "a"), contents(tmp_path / "b")
    assert list(first) == list(second)
    assert [name for name in first if first[name] != second[name]] == []


def test_an_edited_plan_is_obeyed(model, recipe, tmp_path):
    plan = json.loads(recipe.read_text())
    plan["models"]["model"]["q4"]["weights"] |= {"w1": "float", "w3": "q4"}
    recipe.write_text(json.dumps(plan))
    result = run("quantize", model, "-o", tmp_path / "out", "--recipe", recipe, "--modes", "q4")
    assert list(contents(tmp_path / "out")) == ["model_q4.onnx", "quantize_config.json"]
    assert float_weights(output_path(tmp_path / "out", "q4")) == {"w1"}
    assert "made for another model" in result.stderr


def test_an_edit_that_a_saved_pattern_overrules_is_warned_of(model, tmp_path):
    recipe = tmp_path / "recipe.json"
    quantize(model, tmp_path, "--keep", "w1", "--save-recipe", recipe, modes=["q8"])
    assert run("quantize", model, "--recipe", recipe).stderr == ""
    recipe.write_text(recipe.read_text().replace('"w1": "float"', '"w1": "int8"'))
    assert '"w1" is stored as float' in run("quantize", model, "--recipe", recipe).stderr


def test_an_override_wins_over_the_plan(model, recipe, tmp_path):
    path = quantize(model, tmp_path / "out", "--recipe", recipe, "--keep", "w2", modes=["q8"])["q8"]
    assert float_weights(path) == {"w2"}


@pytest.mark.parametrize(
    ("flags", "kept"), [("--keep w? --set w1=q4", {"w2"}), ("--set w1=q4 --keep w?", {"w1", "w2"})]
)
def test_the_last_match_wins(model, tmp_path, flags, kept):
    path = quantize(model, tmp_path, *flags.split(), modes=["q4"])["q4"]
    assert float_weights(path) == kept
    assert len(nodes(path, "MatMulNBits")) == 2 - len(kept)


def test_only_a_pattern_that_matches_in_no_model_is_warned_of(model):
    save(CASES["if_outer_weights"]()[0], model.parent, "other")
    warnings = run("quantize", model.parent, "--modes", "q8", "--keep", "w1", "--keep", "lm_head").stderr
    assert '"lm_head" matched no weight' in warnings
    assert '"w1"' not in warnings


def test_a_recipe_follows_a_single_renamed_model(model, recipe, tmp_path):
    path = quantize(model.rename(model.with_name("new.onnx")), tmp_path / "out", "--recipe", recipe, modes=["q4"])["q4"]
    assert path.read_bytes() == output_path(tmp_path / "first", "q4").read_bytes()


def test_a_recipe_must_cover_the_run(model, recipe):
    assert "in mode fp16" in run("quantize", model, "--recipe", recipe, "--modes", "fp16", status=2).stderr
    assert "holds all of its settings" in run("quantize", model, "--recipe", recipe, "--reduce_range", status=2).stderr
    save(CASES["plain_mlp"]()[0], model.parent, "other")
    assert 'no plan for "other"' in run("quantize", model.parent, "--recipe", recipe, status=1).stderr


def test_a_newer_recipe_is_refused(model, recipe):
    recipe.write_text(json.dumps(json.loads(recipe.read_text()) | {"version": 2}))
    assert "upgrade onnxq" in run("quantize", model, "--recipe", recipe, status=1).stderr


@pytest.mark.parametrize("name", ["model.onnx", "model_q4.onnx", "../in/quantize_config.json", "config.json", "."])
def test_a_recipe_replaces_no_other_file_of_the_run(model, name):
    before = contents(model.parent)
    run("quantize", model, "--save-recipe", name, cwd=model.parent, status=2)
    assert contents(model.parent) == before
