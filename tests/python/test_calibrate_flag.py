"""`--calibrate` on `quantize` and `convert`: as calibrating first, with nothing left behind."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
import onnxq
import onnxruntime
import pytest
import transformers
import verify_models as models
from calibrating import lifelike_feeds, save_feeds
from onnxq._measure.calibration.sums import Channels
from onnxq.cli import main
from package_models import two_layers

HINT = "--calibrate typically"


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.glob("onnxq-*"))


@pytest.fixture
def model(tmp_path):
    return harness.save(two_layers(), tmp_path / "in")


@pytest.fixture
def data(tmp_path):
    return save_feeds(lifelike_feeds(3, 100, 64, 0), tmp_path / "feeds")


@pytest.fixture
def nothing_runs(monkeypatch):
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: pytest.fail("a model was loaded"))


def onnxq_main(*arguments):
    return main(list(map(str, arguments)))


def files(folder, pattern="*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


@pytest.mark.parametrize("modes", [["q8", "q4"], ["q4f16"]])
def test_one_command_writes_what_two_do(tmp_path, model, data, modes):
    onnxq.calibrate(model, tmp_path / "stats", data=data, samples=2)
    onnxq.quantize(model, tmp_path / "two", modes=modes, calibration=tmp_path / "stats")
    onnxq.quantize(model, tmp_path / "none", modes=modes)
    onnxq.quantize(model, tmp_path / "api", modes=iter(modes), calibrate=True, data=data, samples=2)
    sink = onnxq.Sink()
    onnxq.quantize(model, sink, modes=modes, calibrate=True, data=data, samples=2)
    flags = ["--modes", *modes, "--calibrate", "--data", data, "--samples", 2]
    assert onnxq_main("quantize", model, "-o", tmp_path / "python", *flags) == 0
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    harness.run("quantize", model, "-o", tmp_path / "native", *flags, env={"PATH": path})
    for name in ("api", "python", "native"):
        assert files(tmp_path / name) == files(tmp_path / "two") != files(tmp_path / "none")
    assert sink.files == {str(name): content for name, content in files(tmp_path / "two", "*.onnx").items()}


def test_float16_gets_the_ranges(tmp_path, model):
    data = save_feeds([{"x": np.full((2, 64), 1e6, np.float32)}], tmp_path / "feeds")
    onnxq.quantize(model, tmp_path / "none", modes="fp16")
    assert onnxq_main("quantize", model, "-o", tmp_path / "out", "--modes", "fp16", "--calibrate", "--data", data) == 0
    assert files(tmp_path / "out", "*.onnx") != files(tmp_path / "none", "*.onnx")


def test_static_and_a_recipe_that_replays(tmp_path):
    source, recipe = models.save(models.image_classifier(), tmp_path / "model.onnx"), tmp_path / "recipe.json"
    flags = ["--modes", "q8", "--static", "--save-recipe", recipe]
    assert onnxq_main("quantize", source, "-o", tmp_path / "first", "--calibrate", *flags) == 0
    assert harness.nodes(harness.load(harness.output_path(tmp_path / "first", "q8")), "QuantizeLinear")
    assert onnxq_main("quantize", source, "-o", tmp_path / "again", "--calibrate", "--recipe", recipe) == 0
    assert files(tmp_path / "again", "*.onnx") == files(tmp_path / "first", "*.onnx")


def test_json_has_the_warnings_of_calibrating_and_a_dry_run_writes_nothing(tmp_path, model, capfd):
    assert onnxq_main("quantize", model, "-o", tmp_path / "out", "--calibrate", "--json", "--dry-run") == 0
    assert "random values" in json.loads(capfd.readouterr().out)["warnings"][0]
    assert "random values" in onnxq.quantize(model, tmp_path / "out", calibrate=True, dry_run=True)["warnings"][0]
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("nothing_runs")
@pytest.mark.parametrize("verb", ["quantize", "convert"])
@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--data", "x.txt"], 2, "--data is only for --calibrate"),
        (["--samples", "3"], 2, "--samples is only for --calibrate"),
        (["--calibrate", "--calibration", "x"], 2, "--calibrate cannot be combined with --calibration"),
        (["--calibrate", "--compat"], 2, "--calibrate cannot be combined with --compat"),
        (["--calibrate", "--samples", "0"], 2, "1 or more"),
        (["--calibrate", "--modes", "q4", "--target", "tjs2"], 2, "cannot load mode q4"),
        (["--calibrate", "--data", "absent.txt"], 1, "absent.txt: no such file"),
    ],
)
def test_bad_options_are_refused_before_a_model_runs(tmp_path, model, capfd, verb, flags, status, message):
    assert onnxq_main(verb, model.parent, "-o", tmp_path / "out", *flags) == status
    assert message in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.usefixtures("nothing_runs")
def test_other_contradictions(tmp_path, model, capfd):
    assert onnxq_main("convert", model.parent, "-o", tmp_path / "out", "--calibrate", "--float-only") == 2
    onnxq.quantize(model, tmp_path / "plain", modes="q4", save_recipe=tmp_path / "recipe.json")
    assert onnxq_main("quantize", model, "--calibrate", "--recipe", tmp_path / "recipe.json") == 2
    assert "made without a calibration" in capfd.readouterr().err
    for keywords in ({"data": "x.txt"}, {"calibrate": True, "compat": True}, {"calibrate": True, "calibration": "x"}):
        with pytest.raises(onnxq.Error, match="calibrate"):
            onnxq.quantize(model, tmp_path / "out", **keywords)
    with pytest.raises(onnxq.Error, match="takes a path"):
        onnxq.quantize(onnxq.Model(model), onnxq.Sink(), calibrate=True)


def test_older_prefixes_keep_their_meaning(tmp_path, model):
    assert "Dry run" in harness.run("quantize", model, "--d", "--sa", tmp_path / "recipe.json").stdout
    assert "absent" in harness.run("quantize", model, "--calibrat", "absent", status=1).stderr


@pytest.mark.parametrize("verb", ["quantize", "convert"])
def test_the_program_says_when_the_package_is_missing(tmp_path, model, verb):
    result = harness.run(verb, model.parent, "-o", tmp_path / "out", "--calibrate", status=1, env={"PATH": ""})
    assert "--calibrate needs the onnxq Python package" in result.stderr


def test_an_error_while_calibrating_leaves_nothing(tmp_path, model, capfd):
    data = save_feeds([{"x": np.full((2, 64), np.nan, np.float32)}], tmp_path / "feeds")
    assert onnxq_main("quantize", model, "-o", tmp_path / "out", "--calibrate", "--data", data) == 1
    assert "hint:  give inputs that suit the model" in capfd.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_signal_while_calibrating_leaves_nothing(tmp_path, model):
    code = f"""
import signal, onnxq.cli, {Channels.__module__} as sums
sums.Channels.add = lambda *_: signal.raise_signal(signal.SIGTERM)
onnxq.cli.run()
"""
    command = [sys.executable, "-c", code, "quantize", model, "-o", tmp_path / "out", "--calibrate"]
    result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert (result.returncode, result.stderr) == (-signal.SIGTERM, "interrupted: nothing was written\n")
    assert not (tmp_path / "out").exists()


def test_only_a_run_that_would_gain_gets_the_hint(tmp_path, model, capfd):
    def printed(*flags):
        return harness.run("quantize", model, "-o", tmp_path / "out", *flags).stdout

    assert HINT in printed("--modes", "q4")
    assert HINT in printed("--modes", "q8", "fp16")
    for flags in (["--modes", "fp16"], ["--compat"], ["--json"], ["--keep", "*"], ["--dry-run"]):
        assert HINT not in printed(*flags)
    onnxq.calibrate(model, tmp_path / "stats")
    assert HINT not in printed("--calibration", tmp_path / "stats")
    assert onnxq_main("quantize", model, "--calibrate") == 0
    assert HINT not in capfd.readouterr().out


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=256, num_hidden_layers=2, max_position_embeddings=32, tie_word_embeddings=True, **sizes
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "flags", [[], ["--target", "webgpu"], ["--export"]], ids=["built", "built for webgpu", "exported"]
)
def test_convert_writes_what_calibrating_its_float_model_does(tmp_path, checkpoint, capfd, flags):
    modes, target = ["--modes", "q4", "q4f16"], flags * ("--target" in flags)
    calibrating = [*modes, "--calibrate", "--samples", 4]
    assert onnxq_main("convert", checkpoint, "-o", tmp_path / "steps", "--float-only", *flags) == 0
    assert onnxq_main("quantize", tmp_path / "steps", *target, *calibrating) == 0
    assert onnxq_main("convert", checkpoint, "-o", tmp_path / "none", *flags, *modes) == 0
    capfd.readouterr()
    more = ["--no-float", "--json", "--save-recipe", tmp_path / "recipe.json"]
    assert onnxq_main("convert", checkpoint, "-o", tmp_path / "one", *flags, *calibrating, *more) == 0
    assert "saw no input" not in str(json.loads(capfd.readouterr().out))
    assert '"calibrated": true' in (tmp_path / "recipe.json").read_text()
    assert sorted(os.listdir(tmp_path / "one" / "onnx")) == ["model_q4.onnx", "model_q4f16.onnx"]

    def codes(name):
        tensors = harness.tensors(harness.load(tmp_path / name / "onnx" / "model_q4.onnx"))
        return np.concatenate([tensors[key].ravel() for key in sorted(tensors) if tensors[key].dtype == np.uint8])

    # Sums over a checkpoint's weights and over the float file's differ in their last bit.
    assert np.mean(codes("one") != codes("steps")) < 0.02
    assert np.mean(codes("one") != codes("none")) > 0.2


def test_a_dry_run_of_convert_writes_nothing(tmp_path, checkpoint):
    assert onnxq_main("convert", checkpoint, "-o", tmp_path / "out", "--calibrate", "--samples", 2, "--dry-run") == 0
    assert not list(tmp_path.iterdir())
