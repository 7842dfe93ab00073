"""Ways in which a broken variant could pass, or could take verify down with it."""

import json
import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import verify_models as models
from onnxq._measure.apart.sessions import Runtime
from onnxq._measure.inputs.caches import find_caches
from onnxq._measure.runtime import DeferredSession, Session
from onnxq._verify import evaluate, verify
from onnxq._verify.command import main
from onnxq.errors import Error
from verify_models import F32, WIDTH, value


def checked(folder, model, variant, **options):
    models.save(variant, folder / "model_q4.onnx")
    report = verify(models.save(model, folder / "model.onnx"), layers=False, threads=1, **options)
    return report, report["models"][0]["variants"][0]


def forecaster(source="past_values", result="prediction_outputs", context=24):
    net = models.Net()
    net.linear(net.op("Mul", source, "past_observed_mask"), "head", out=result)
    inputs = [value(name, F32, "batch", context, WIDTH) for name in (source, "past_observed_mask")]
    return net.model(inputs, [value(result, F32, "batch", context, WIDTH)])


def renamed(model, rename):
    model = models.copy(model)
    for port in (*model.graph.input, *model.graph.output):
        port.name = rename(port.name)
    for node in model.graph.node:
        node.input[:], node.output[:] = map(rename, node.input), map(rename, node.output)
    return model


@pytest.mark.parametrize(
    "form", [{}, {"context": "time"}, {"source": "past.prices"}, {"result": "present_value"}, {"result": "presents"}]
)
def test_forecaster_is_fed_and_compared_whatever_its_names(tmp_path, form):
    model = forecaster(**form)
    assert checked(tmp_path, model, models.damaged(model, "head"))[1]["verdict"] == "poor"


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: name,
        lambda name: name.replace("present.", "present_key_values."),
        lambda name: name.replace("past_key_values.", "kv_in_").replace("present.", "kv_out_"),
    ],
)
def test_cache_is_found_under_other_names(tmp_path, rename):
    path = models.save(renamed(models.decoder("with_past"), rename), tmp_path / "model.onnx")
    expected = {rename(f"past_key_values.0.{kind}"): rename(f"present.0.{kind}") for kind in ("key", "value")}
    for session in (Session(path), DeferredSession(path)):
        caches = find_caches(session)
        assert (caches.inputs, caches.outputs) == (expected, set(expected.values()))


def deaf():
    """Its output is its bias, whatever its weight is."""
    net = models.Net()
    silent = net.linear(net.op("Mul", "x", net.tensor("zero", np.float32(0))), "head")
    net.op("Add", silent, net.weight("bias", WIDTH), out="y")
    return net.model([value("x", F32, 1, WIDTH)], [value("y", F32, 1, WIDTH)])


@pytest.mark.parametrize("samples", [1, 4])
def test_float_model_that_ignores_its_inputs_passes_nothing(tmp_path, samples):
    report, variant = checked(tmp_path, deaf(), models.stored_as_int8(models.damaged(deaf(), "head")), samples=samples)
    assert (variant["verdict"], report["dtype"]) == ("unknown", {"model": "fp32"})
    assert any("the same outputs whatever its inputs are" in note for note in report["notes"])
    with pytest.raises(Error, match="so any variant would pass"):
        verify(tmp_path, min_cosine=0.9, samples=samples)


def test_one_sample_is_not_taken_for_a_model_that_ignores_it(tmp_path):
    assert checked(tmp_path, models.mlp(), models.rounded(models.mlp()), samples=1)[1]["verdict"] == "good"


def on_a_level():
    """What it predicts is a small change to a large constant."""
    net = models.Net()
    net.op("Add", net.linear("x", "head"), net.tensor("level", np.float32(1000)), out="y")
    return net.model([value("x", F32, 1, WIDTH)], [value("y", F32, 1, WIDTH)])


def test_variant_that_ignores_its_inputs_fails_though_its_cosine_is_perfect(tmp_path):
    report, variant = checked(tmp_path, on_a_level(), models.changed(on_a_level(), np.zeros_like), min_cosine=0.999)
    assert 'output "y" is the same for every sample' in variant["problem"]
    assert not report["passed"]


def test_error_as_large_as_the_differences_between_samples_is_poor(tmp_path):
    _, broken = checked(tmp_path, on_a_level(), models.damaged(on_a_level(), "head"))
    assert broken["metrics"]["snr_db"] > 50 and broken["verdict"] == "poor"
    assert "contrast" in broken["reason"]
    assert checked(tmp_path, on_a_level(), models.rounded(on_a_level()))[1]["verdict"] == "good"


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("model_quantized.onnx", models.stored_as_int8),
        ("small.onnx", models.stored_as_int8),
        ("half.onnx", models.in_float16),
        ("model_q4.onnx", models.rounded),
    ],
)
def test_swapped_arguments_are_bad_input(tmp_path, capsys, name, make):
    original, variant = models.save(models.mlp(), tmp_path / "a.onnx"), models.save(make(models.mlp()), tmp_path / name)
    assert main([str(variant), str(original)]) == 1
    assert "swap them" in capsys.readouterr().err
    assert main([str(original), str(variant), "--no-layers"]) == 0


def test_model_against_itself_is_bad_input(tmp_path):
    (tmp_path / "link.onnx").symlink_to(models.save(models.mlp(), tmp_path / "model.onnx"))
    with pytest.raises(Error, match="as the float model and as its variant"):
        verify(tmp_path / "model.onnx", tmp_path / "link.onnx")


def test_smaller_reference_is_allowed_for_a_still_smaller_variant(tmp_path):
    half = models.save(models.in_float16(models.mlp()), tmp_path / "model_fp16.onnx")
    first, second = (models.save(models.stored_as_int8(models.mlp()), tmp_path / name) for name in ("a.onnx", "b.onnx"))
    assert verify(half, first, layers=False)["passed"]
    assert any("a.onnx is itself quantized" in note for note in verify(first, second, layers=False)["notes"])


# A graph that crashes one release of the runtime is refused by the next, so the crash is put into the process.
CRASH = """
import os, resource, onnxruntime
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
print("a runtime may print", end="", flush=True)
original = onnxruntime.InferenceSession.{method}
def crashing(self, *arguments, **options):
    result = original(self, *arguments, **options)
    if str(self._model_path).endswith({victim!r}):
        {death}
    return result
onnxruntime.InferenceSession.{method} = crashing
"""


@pytest.fixture
def crash(tmp_path, monkeypatch):
    def crash(victim, method="run", death="os.kill(os.getpid(), 11)"):
        (tmp_path / "sitecustomize.py").write_text(CRASH.format(victim=victim, method=method, death=death))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        models.save(models.mlp(), tmp_path / "model.onnx")
        for name in ("model_fp16.onnx", "model_q4.onnx"):
            models.save(models.stored_as_int8(models.mlp()), tmp_path / name)

    return crash


@pytest.mark.parametrize(
    ("method", "death", "problem"),
    [
        ("run", "os.kill(os.getpid(), 11)", r"does not run: the runtime crashed \(Segmentation fault"),
        ("__init__", "os.abort()", r"does not load in .*: the runtime crashed \(Abort"),
        ("run", "os.kill(os.getpid(), 9)", "lack of memory"),
        ("run", "os._exit(0)", "exit status 0"),
    ],
)
def test_variant_that_crashes_the_runtime_fails_and_spares_the_next(tmp_path, capsys, crash, method, death, problem):
    crash("_fp16.onnx", method, death)
    assert main([str(tmp_path), "--json"]) == 3
    crashed, sound = json.loads(capsys.readouterr().out)["models"][0]["variants"]
    assert re.search(problem, crashed["problem"])
    assert (crashed["verdict"], sound["verdict"]) == ("failed", "good")


def test_float_model_that_crashes_is_bad_input(tmp_path, crash):
    crash("model.onnx")
    with pytest.raises(Error, match=r"model\.onnx does not run: the runtime crashed"):
        verify(tmp_path)


def test_crash_in_the_search_for_layers_costs_only_the_layers(tmp_path, crash):
    crash("tapped.onnx")
    report = verify(tmp_path)
    assert report["passed"] and any("No layers are named" in note for note in report["notes"])


def test_variant_that_never_ends_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(evaluate, "_LEAST_PATIENCE_SECONDS", 3)
    monkeypatch.setattr(evaluate, "_PATIENCE_FACTOR", 0)
    ports = [value("again", models.BOOL), value("state", F32, "batch", "rows", WIDTH)]
    steps = [onnx.helper.make_node("Identity", [port.name], [f"{port.name} next"]) for port in ports]
    nexts = [onnx.helper.make_value_info(f"{port.name} next", port.type) for port in ports]
    body = onnx.helper.make_graph(steps, "body", [value("count", models.I64), *ports], nexts)
    net = models.Net()
    net.op("Loop", "", net.tensor("always", True), "x", body=body, out="embedding")
    endless = net.model(models.mlp().graph.input, models.mlp().graph.output)
    assert "no result after 3 s" in checked(tmp_path, models.mlp(), endless)[1]["problem"]


def test_one_model_is_loaded_at_a_time_and_nothing_is_left(tmp_path, monkeypatch):
    def children():
        return {one for file in Path("/proc/self/task").glob("*/children") for one in file.read_text().split()}

    def opened(runtime, *arguments):
        sessions.append(original(runtime, *arguments))
        return sessions[-1]

    def taken(runtime):
        loaded.append(sum(session._process is not None for session in sessions))
        return take(runtime)

    sessions, loaded, original, take, before = [], [], Runtime.open, Runtime.take, children()
    monkeypatch.setattr(Runtime, "open", opened)
    monkeypatch.setattr(Runtime, "take", taken)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    for name, model in (("encoder_model", models.text_encoder()), ("decoder_model_merged", models.decoder(cross=True))):
        models.save(model, tmp_path / f"{name}.onnx")
        models.save(models.rounded(model, 4), tmp_path / f"{name}_q4.onnx")
    assert all(model["variants"][0]["layers"] for model in verify(tmp_path)["models"])
    assert len(loaded) > 8 and not any(loaded)
    assert children() == before
    assert not [files for _, _, files in os.walk(tmp_path / "scratch") if files]


def test_tensors_of_every_kind_travel_unchanged(tmp_path):
    feed = {
        "scalar": np.array(3.5, np.float16),
        "empty": np.zeros((2, 0), np.int64),
        "strided": np.arange(12.0).reshape(3, 4).T,
        "flags": np.array([True, False]),
        "words": np.array(["a\nb", "ü"], object),
    }
    net, kinds = models.Net(), {name: onnx.helper.np_dtype_to_tensor_dtype(one.dtype) for name, one in feed.items()}
    for name in feed:
        net.op("Shape" if name == "words" else "Identity", name, out=f"{name} back")
    inputs = [value(name, kinds[name], *one.shape) for name, one in feed.items()]
    outputs = [onnx.helper.make_empty_tensor_value_info(f"{name} back") for name in feed]
    runtime = Runtime.of_python(1)
    try:
        session = runtime.open(models.save(net.model(inputs, outputs), tmp_path / "model.onnx"))
        for _ in range(2):  # the second time, they are not sent again
            returned = session(feed)
            for name, sent in (feed | {"words": np.array([2])}).items():
                np.testing.assert_array_equal(returned[f"{name} back"], sent, strict=True)
    finally:
        runtime.close()
