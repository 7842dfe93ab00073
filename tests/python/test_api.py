"""onnxq.quantize and onnxq.inspect do what the native program does."""

import importlib.metadata
import inspect
import json
import os
import re
import subprocess
import sys
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import onnxq
import pytest
import tomllib
from onnxq import reports
from package_models import FEED, two_layers
from packaging.requirements import Requirement


@pytest.fixture
def model(tmp_path):
    return harness.save(two_layers(), tmp_path / "in")


def assert_has_type(value, annotation):
    if typing.is_typeddict(annotation):
        fields = typing.get_type_hints(annotation)
        assert list(value) == list(fields)
        for name, field in fields.items():
            assert_has_type(value[name], field)
    elif typing.get_origin(annotation) is list:
        assert isinstance(value, list)
        for item in value:
            assert_has_type(item, *typing.get_args(annotation))
    else:
        assert isinstance(value, tuple(typing.get_origin(t) or t for t in typing.get_args(annotation)) or annotation)


def test_variants_run_and_match_the_float_model(model, tmp_path):
    report = onnxq.quantize(model, tmp_path / "out")
    variants = report["models"][0]["variants"]
    assert [variant["mode"] for variant in variants] == list(harness.DEFAULT_MODES)
    for variant in variants:
        assert variant["bytes"] == os.path.getsize(variant["path"])
        actual = harness.infer(variant["path"], [FEED])
        harness.assert_close(actual, harness.infer(model, [FEED]), harness.TOLERANCE[variant["mode"]])


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"modes": "q8", "compat": True, "per_channel": True}, "--modes q8 --compat --per_channel"),
        ({"modes": ["q8"], "per_channel": False}, "--modes q8 --per_channel false"),
        (
            {"modes": ["q8"], "reduce_range": True, "weight_type": "QUInt8"},
            "--modes q8 --reduce_range --weight_type QUInt8",
        ),
        (
            {"modes": ("q4", "bnb4"), "block_size": 16, "quant_type": 0},
            "--modes q4 bnb4 --block_size 16 --quant_type 0",
        ),
        (
            {"method": "rtn", "is_symmetric": False, "accuracy_level": 0},
            "--method rtn --no_is_symmetric --accuracy_level 0",
        ),
        ({"target": "wasm", "op_block_list": ["Gemm", "Conv"]}, "--target wasm --op_block_list Gemm Conv"),
        ({"modes": "q4", "set": {"w*": "int8"}, "keep": "w2"}, "--modes q4 --set w*=int8 --keep w2"),
        ({"modes": "q8", "keep": ["--compat", "[w1,w2]"]}, "--modes q8 --keep=--compat --keep=[w1,w2]"),
        ({"threads": 1, "memory": "16MB", "max_file_size": 3000}, "--threads 1 --memory 16MB --max-file-size 3000"),
        ({"optimize": False}, "--no-optimize"),
        ({"dry_run": True}, "--dry-run"),
    ],
)
def test_keywords_are_the_flags(model, tmp_path, keywords, flags):
    ours = onnxq.quantize(model, tmp_path / "python", **keywords)
    printed = harness.run("quantize", model, "-o", tmp_path / "native", "--json", *flags.split()).stdout
    native = json.loads(printed.replace("/native", "/python"))
    assert {**ours, "seconds": 0} == {**native, "seconds": 0}
    assert harness.contents(tmp_path / "python") == harness.contents(tmp_path / "native")


def test_configs_and_recipes_are_obeyed(model, tmp_path):
    first = onnxq.quantize(model, tmp_path / "first", modes="q8", reduce_range=True, save_recipe=tmp_path / "r.json")
    onnxq.quantize(model, tmp_path / "config", config=first["config"])
    onnxq.quantize(model, tmp_path / "recipe", recipe=tmp_path / "r.json")
    assert harness.contents(tmp_path / "first") == harness.contents(tmp_path / "config")
    assert harness.contents(tmp_path / "first") == harness.contents(tmp_path / "recipe")


@pytest.mark.parametrize("verb", ["quantize", "optimize"])
def test_every_flag_has_a_keyword(verb):
    flags = re.findall(r"^  (?:-\w,)?--([\w-]+)", harness.run(verb, "--help").stdout, re.MULTILINE)
    spellings = {"help", "json", "no_is_symmetric", "input_folder", "output_folder"}
    keywords = set(inspect.signature(getattr(onnxq, verb)).parameters) - {"input"}
    assert {flag.removeprefix("no-").replace("-", "_") for flag in flags} - spellings == keywords


def test_reports_have_their_declared_types(model, tmp_path):
    assert_has_type(onnxq.quantize(model, tmp_path / "out", keep="w1"), reports.QuantizeReport)
    assert_has_type(onnxq.optimize(model, tmp_path / "out"), reports.OptimizeReport)
    report = onnxq.inspect(model)
    assert_has_type(report, reports.InspectReport)
    assert report == json.loads(harness.run("inspect", model, "--json").stdout)
    assert report["inputs"] == [{"name": "x", "type": "float32", "shape": ["rows", 64]}]


@pytest.mark.parametrize("name", ["--help", "-o", "模型 é", os.fsdecode(b"\xff")])
def test_any_path_is_a_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    onnxq.quantize(harness.save(two_layers(), name), name + "2", modes="q8")
    assert onnxq.inspect(Path(name + "2", "model_quantized.onnx"))["quantized_operators"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"modes": ["q5"]}, "q5"),
        ({"modes": []}, "modes is empty"),
        ({"modes": ["q8", "--compat"]}, 'not "--compat"'),
        ({"block_size": 33}, "33"),
        ({"threads": -1}, "whole number"),
        ({"per_channel": "maybe"}, "true or false"),
        ({"config": ""}, "empty"),
        ({"config": "absent.json"}, "absent.json"),
    ],
)
def test_wrong_options_raise_and_write_nothing(model, tmp_path, capfd, keywords, message):
    with pytest.raises(onnxq.Error, match=message):
        onnxq.quantize(model, tmp_path / "out", **keywords)
    assert not (tmp_path / "out").exists()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("function", [onnxq.quantize, onnxq.optimize, onnxq.inspect, onnxq.Model])
def test_a_bad_model_raises_with_a_hint(tmp_path, function):
    path = tmp_path / "page.onnx"
    path.write_text("<!DOCTYPE html><html>Not found</html>")
    with pytest.raises(onnxq.Error) as caught:
        function(path)
    assert "page.onnx" in caught.value.message
    assert caught.value.hint
    with pytest.raises(TypeError):
        function(3)
    with pytest.raises(ValueError, match="null"):
        function(f"{path}\0")


def test_threads_may_call_at_once(model, tmp_path):
    folders = [tmp_path / str(index) for index in range(4)]
    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(lambda folder: onnxq.quantize(model, folder), folders))
    assert len(harness.contents(folders[0])) == len(harness.DEFAULT_MODES) + 1
    assert all(harness.contents(folder) == harness.contents(folders[0]) for folder in folders)


def test_verify_judges_what_quantize_wrote(model):
    onnxq.quantize(model, modes="q4")
    assert onnxq.verify(model, min_cosine=0.9, layers=False, threads=1)["passed"]
    assert not onnxq.verify(model, min_cosine=0.999999, layers=False, threads=1)["passed"]


def test_importing_loads_no_optional_dependency():
    code = "import sys, onnxq, onnxq.cli, onnxq.compat; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "onnxq._core" in loaded
    assert not {"numpy", "onnx", "onnxruntime", "torch"}.intersection(loaded)


def test_no_verb_needs_the_onnx_package(model, tmp_path):
    (model.parent / "config.json").write_text("{}")
    code = """
import sys
sys.modules["onnx"] = None
import onnxq, onnxq.cli
source, out = sys.argv[1:]
assert onnxq.cli.main(["convert", source, "-o", out, "--modes", "q4"]) == 0
assert onnxq.verify(out, samples=2, threads=1)["models"][0]["variants"][0]["layers"]
onnxq.tune(out, out + "-tuned", max_size="1GB", samples=6, threads=1)
"""
    subprocess.run([sys.executable, "-c", code, model.parent, tmp_path / "converted"], check=True)


def test_these_tests_run_on_the_versions_that_the_extras_ask_for():
    extras = tomllib.loads((harness.ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for requirement in map(Requirement, extras["verify"] + extras["convert"]):
        assert importlib.metadata.version(requirement.name) in requirement.specifier, requirement


def test_the_manual_lists_the_whole_public_surface():
    from onnxq import compat

    manual = (harness.ROOT / "docs" / "python.md").read_text()
    names = [
        *onnxq.__all__,
        *compat.__all__,
        *(name for name in vars(reports) if typing.is_typeddict(vars(reports)[name])),
    ]
    for function in (
        onnxq.quantize,
        onnxq.optimize,
        onnxq.Model,
        onnxq.Sink,
        onnxq.verify,
        onnxq.calibrate,
        onnxq.tune,
        compat.quantize_dynamic,
        compat.quantize_static,
    ):
        names += inspect.signature(function).parameters
    assert [name for name in names if not re.search(rf"\b{name}\b", manual)] == []
