"""The command line: what it takes for input, where it writes, what it prints, and how it refuses."""

import json
import os
import re

import numpy as np
import onnx
import pytest
from cases import CASES, Graph
from harness import (
    DEFAULT_MODES,
    command,
    contents,
    output_path,
    quantize,
    run,
    run_on_terminal,
    save,
    tensors,
)


@pytest.fixture
def model(tmp_path):
    return save(CASES["plain_mlp"]()[0], tmp_path / "in")


def report(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def recorded(folder):
    return json.loads((folder / "quantize_config.json").read_text())


# Inputs and outputs


def test_default_modes_go_beside_the_input(model):
    original = model.read_bytes()
    run("quantize", model.name, cwd=model.parent)
    files = contents(model.parent)
    assert set(files) == {"model.onnx", "quantize_config.json", *(output_path("", m).name for m in DEFAULT_MODES)}
    assert files["model.onnx"] == original


def test_a_second_run_takes_no_output_for_input(model):
    (model.parent / "._model.onnx").write_bytes(b"left by macOS")
    run("quantize", model.parent)
    first = contents(model.parent)
    assert [entry["input"] for entry in report("quantize", model.parent)["models"]] == [str(model)]
    assert contents(model.parent) == first


def test_a_repository_keeps_its_layout(tmp_path):
    for name in ("encoder", "decoder"):
        save(CASES["plain_mlp"]()[0], tmp_path / "repo" / "onnx", name)
    run("quantize", tmp_path / "repo", "-o", tmp_path / "a" / "b", "--modes", "q4")
    assert list(contents(tmp_path / "a" / "b")) == [
        "onnx/decoder_q4.onnx",
        "onnx/encoder_q4.onnx",
        "quantize_config.json",
    ]


def test_config_json_counts_the_data_files(tmp_path):
    save(CASES["plain_mlp"]()[0], tmp_path / "onnx")
    config = tmp_path / "config.json"
    config.write_text('{"model_type": "bert"}')
    run("quantize", tmp_path, "--modes", "fp16")
    assert config.read_text() == '{"model_type": "bert"}'

    for flags, is_split in ((["--max-file-size", "70kB"], True), ([], False)):
        run("quantize", tmp_path, "--modes", "fp16", *flags)
        count = len(list(tmp_path.glob("onnx/model_fp16.onnx_data*")))
        assert (count > 0) == is_split
        section = {"use_external_data_format": {"model_fp16.onnx": count}}
        assert json.loads(config.read_text()) == {"model_type": "bert", "transformers.js_config": section}


def test_a_run_inside_a_repository_warns_of_its_config_json(tmp_path):
    path = save(CASES["plain_mlp"]()[0], tmp_path / "onnx")
    (tmp_path / "config.json").write_text("{}")
    assert "config.json" not in run("quantize", path, "--modes", "fp16").stderr
    assert "use_external_data_format" in run("quantize", path, "--modes", "fp16", "--max-file-size", "70kB").stderr
    assert (tmp_path / "config.json").read_text() == "{}"


def test_one_bad_model_leaves_no_output(tmp_path):
    save(CASES["plain_mlp"]()[0], tmp_path / "repo" / "onnx", "a")
    (tmp_path / "repo" / "onnx" / "b.onnx").write_text("not a model")
    assert "b.onnx" in run("quantize", tmp_path / "repo", "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_an_output_never_replaces_an_input(model):
    target = model.rename(model.with_name("model_q4.onnx"))
    model.symlink_to(target.name)
    before = contents(model.parent)
    assert "overwrite" in run("quantize", model, "--modes", "q4", status=1).stderr
    assert contents(model.parent) == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("notes.txt", "no .onnx file"), ("model_q4.onnx", "earlier output"), ("model.safetensors", "onnxq convert")],
)
def test_a_folder_without_models_says_why(tmp_path, name, cause):
    (tmp_path / name).touch()
    assert cause in run("quantize", tmp_path, status=1).stderr


def test_a_missing_input_is_named(tmp_path):
    assert "absent.onnx: no such file" in run("quantize", tmp_path / "absent.onnx", status=1).stderr


# Reports


def test_a_dry_run_reports_true_sizes_and_creates_nothing(model, tmp_path):
    out = tmp_path / "out"
    planned = report("quantize", model, "-o", out, "--dry-run", "--save-recipe", out / "recipe.json")
    assert planned["dry_run"]
    assert not out.exists()
    done = report("quantize", model, "-o", out)
    assert planned["models"] == done["models"]
    sizes = {variant["mode"]: variant["bytes"] for variant in done["models"][0]["variants"]}
    assert sizes == {mode: output_path(out, mode).stat().st_size for mode in DEFAULT_MODES}


def test_a_shared_warning_is_printed_once(model):
    save(CASES["plain_mlp"]()[0], model.parent, "other")
    result = run("quantize", model.parent, "--modes", "bnb4", "--json")
    first, second = (entry["variants"][0]["warnings"] for entry in json.loads(result.stdout)["models"])
    assert first == second != []
    assert result.stderr.splitlines() == [f"warning: every model (bnb4): {warning}" for warning in sorted(first)]


def test_the_summary_says_why_a_large_weight_stays_in_float(tmp_path):
    graph = Graph("main", np.random.RandomState(0))
    graph.output(graph.linear(graph.input("x", [1, 512]), "big", 512, 1024), [1, 1024])
    arguments = ["quantize", save(graph.model(), tmp_path), "--modes", "q8", "q4", "--keep", "big"]
    (kept,) = report(*arguments)["models"][0]["variants"][0]["kept"]
    assert (kept["name"], kept["bytes"]) == ("big", 512 * 1024 * 4)
    assert f'left in float in q8, q4: {kept["reason"]}\n      2.1 MB  "big"' in run(*arguments).stdout


def test_names_are_printed_as_text(tmp_path):
    graph = CASES["plain_mlp"]()[0].SerializeToString().replace(b"w1", b"\x1b\xff")
    (tmp_path / os.fsdecode(b"\x1b[2J\xff.onnx")).write_bytes(graph)
    (path,) = tmp_path.iterdir()
    for arguments in (["inspect", path], ["quantize", path, "--modes", "q8", "--keep", "*"]):
        result = run(*arguments)
        assert "\x1b" not in result.stdout + result.stderr
        assert r"\x1b[2J\xff" in result.stdout
        assert "\\u001b[2J\\ufffd" in json.dumps(report(*arguments))


def test_only_a_terminal_gets_a_progress_bar(model):
    assert run("quantize", model, "--modes", "q8").stderr == ""
    _, drawn = run_on_terminal(command("quantize", model, "--modes", "q8"))
    assert b"model.onnx" in drawn
    assert drawn.endswith(b"\r\x1b[K")


def test_inspect_describes_the_graph_and_its_bytes(tmp_path):
    path = save(CASES["if_outer_weights"]()[0], tmp_path)
    found = report("inspect", path)
    assert (found["bytes"], found["ir_version"], found["nodes"], found["subgraphs"]) == (path.stat().st_size, 8, 6, 2)
    assert found["opsets"] == [{"domain": "ai.onnx", "version": 17}]
    assert found["inputs"][0] == {"name": "x", "type": "float32", "shape": ["n", 128]}
    assert [port["name"] for port in found["outputs"]] == ["y", "present"]
    assert {op["name"]: op["count"] for op in found["operators"]} == {"MatMul": 4, "Concat": 1, "If": 1}
    assert found["quantized_operators"] == []
    assert found["bytes_by_reader"] == [{"name": "MatMul", "tensors": 2, "elements": 128 * 224, "bytes": 128 * 224 * 4}]
    assert [tensor["name"] for tensor in found["largest_tensors"]] == ["w_kv", "w_out"]
    assert re.search(r"65\.5 kB +float32 +\[128, 128\] +MatMul +w_kv", run("inspect", path).stdout)


def test_inspect_shows_what_is_quantized(model, tmp_path):
    found = report("inspect", quantize(model, tmp_path, modes=["q4"])["q4"])
    assert {"name": "com.microsoft.MatMulNBits", "count": 2} in found["quantized_operators"]


def test_inspect_counts_data_files(tmp_path):
    onnx.save(CASES["plain_mlp"]()[0], tmp_path / "model.onnx", save_as_external_data=True, location="data")
    found = report("inspect", tmp_path / "model.onnx")
    assert len(found["data_files"]) == 1
    assert found["bytes"] == sum(map(len, contents(tmp_path).values()))


# Flags


@pytest.mark.parametrize("verb", [[], ["quantize"]])
def test_the_old_scripts_flags_work(model, tmp_path, verb):
    flags = "--modes fp16 --mode q8 q4 --per-channel No --reduce_range --block-size=64 --is_symmetric --no-is-symmetric"
    run(*verb, "--input_folder", model.parent, "--output-folder", tmp_path / "out", *flags.split())
    config = recorded(tmp_path / "out")
    assert list(config) == ["q8", "q4"]
    assert (config["q8"]["per_channel"], config["q8"]["reduce_range"]) == (False, True)
    assert config["q4"] == {"block_size": 64, "is_symmetric": False, "accuracy_level": 4}
    stored = tensors(output_path(tmp_path / "out", "q4")).values()
    assert {2 * codes.shape[2] for codes in stored if codes.ndim == 3} == {64}


@pytest.mark.parametrize(
    ("flags", "per_channel", "is_symmetric", "level"),
    [
        ([], True, False, 4),
        (["--method", "rtn"], True, True, 4),
        (["--compat", "--block_size", "0"], False, True, None),
    ],
)
def test_defaults(model, flags, per_channel, is_symmetric, level):
    run("quantize", model, "--modes", "q8", "q4", "bnb4", *flags)
    config = recorded(model.parent)
    assert (config["q8"]["per_channel"], config["q8"]["reduce_range"]) == (per_channel, False)
    assert config["q4"] == {"block_size": 32, "is_symmetric": is_symmetric, "accuracy_level": level}
    assert config["bnb4"] == {"block_size": 64, "quant_type": 1}


def test_choices_may_have_any_letter_case(model, tmp_path):
    flags = "--modes q8 q4 --target ort --method rtn --weight_type quint8 --set w1=int8,per-tensor"
    run("quantize", model, "-o", tmp_path / "lower", *flags.split())
    shouted = [word if word.startswith("--") else word.upper().replace("W1", "w1") for word in flags.split()]
    run("quantize", model, "-o", tmp_path / "upper", *shouted)
    assert contents(tmp_path / "upper") == contents(tmp_path / "lower")


def test_a_target_narrows_the_default_modes(model):
    variants = report("quantize", model, "--target", "tjs2")["models"][0]["variants"]
    assert [variant["mode"] for variant in variants] == ["q8"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--modes fp61", 'did you mean "fp16"'),
        ("--modes q8,q4", "spaces, not commas"),
        ("--modes", "--modes"),
        ("--per_chanel", 'did you mean "--per_channel"'),
        ("--per_channel maybe", "true or false"),
        ("--m 1", "could be any of"),
        ("--block_size 48", "16, 32, 64, 128 or 256"),
        ("--accuracy_level 5", "from 0 to 4"),
        ("--quant_type 2", "0 (FP4) or 1 (NF4)"),
        ("--threads -1", "whole number"),
        ("--memory lots", "256MB"),
        ("--target wsam", 'did you mean "wasm"'),
        ("--target tjs2 --modes q4", "cannot load mode q4"),
        ("--compat --modes q2", "no mode q2"),
        ("--compat --method search", "--compat"),
        ("--compat --set w1=q4", "--compat"),
        ("--modes q8 model.onnx", "put the input before"),
        ("--set w1", "PATTERN=SCHEME"),
        ("--set w1=int9", "int9"),
        ("-o small.onnx", "must be a folder"),
        ("another.onnx", "another.onnx"),
    ],
)
def test_wrong_usage_says_what_would_work(model, flags, cause):
    result = run("quantize", model, *flags.split(), status=2, cwd=model.parent)
    assert cause in result.stderr
    assert result.stdout == ""
    assert list(model.parent.iterdir()) == [model]


def test_help_and_version():
    assert re.fullmatch(r"onnxq \d+\.\d+\.\d+\nsimd:( \S+)+\n", run("--version").stdout)
    assert "onnxq inspect" in run("--help").stdout
    assert "--save-recipe FILE" in run("quantize", "--help").stdout
    assert 'did you mean "quantize"' in run("quantise", status=2).stderr
    assert "--help" in run(status=2).stderr


@pytest.mark.parametrize("verb", ["verify", "convert"])
def test_python_verbs_are_handed_over(tmp_path, verb):
    assert "pip install" in run(verb, "a b", "-o", "out", env={"PATH": str(tmp_path)}, status=1).stderr
    python = tmp_path / "python3"
    python.write_text('#!/bin/sh\n[ "$1" = -c ] && exit 0\nprintf "%s|" "$@"\nexit 3\n')
    python.chmod(0o755)
    assert run(verb, "a b", "-o", "c", env={"PATH": str(tmp_path)}, status=3).stdout == f"-m|onnxq|{verb}|a b|-o|c|"
