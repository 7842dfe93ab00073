"""What `onnxq calibrate` records, and which files `quantize --calibration` accepts."""

import json
import struct
import sys

import harness
import numpy as np
import onnxq
import onnxruntime
import pytest
import verify_models as models
from calibrating import calibrated, lifelike_feeds, mean_error, new_graph, save_feeds
from onnxq import reports
from safetensors.numpy import save_file
from stored_calibration import Stored
from test_api import assert_has_type

DEPTH = 64
STORED = harness.ROOT / "tests" / "data" / "calibration-v1.safetensors"


def chain():
    g = new_graph()
    hidden = g.op("Relu", g.linear(g.input("x", ["n", DEPTH]), "first", DEPTH, 96), out="hidden")
    g.output(g.linear(hidden, "second", 96, 128, out="y"), ["n", 128])
    return g.model()


def assert_describes(inputs, rows):
    rows = rows.astype(np.float64)
    hessian = rows.T @ rows / len(rows)
    assert inputs["rows"] == len(rows)
    np.testing.assert_allclose(inputs["low"], rows.min(axis=0), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(inputs["high"], rows.max(axis=0), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(inputs["energy"], hessian.diagonal(), rtol=1e-4)
    assert harness.relative_error(inputs["hessian"], hessian[np.tril_indices(len(hessian))]) < 1e-5


def test_statistics_are_those_of_each_weights_input(tmp_path):
    model, feeds = chain(), lifelike_feeds(3, 500, DEPTH, 0)
    stored = Stored(calibrated(model, feeds, tmp_path)[1])
    x = np.concatenate([feed["x"] for feed in feeds])
    hidden = np.maximum(x @ harness.tensors(model)["first"], 0)
    assert_describes(stored.inputs("first"), x)
    assert_describes(stored.inputs("second"), hidden)
    assert stored.range("hidden") == pytest.approx([0, hidden.max()], rel=1e-4)
    assert (stored.metadata["format"], stored.metadata["version"]) == ("onnxq.calibration", "1")


def test_axes_of_one_name_may_differ_in_size(tmp_path):
    """As the two kinds of cache do in an exported encoder-decoder."""
    g = new_graph()
    rows = [g.input(name, ["n", DEPTH]) for name in "abc"]
    g.output(g.linear(g.op("Concat", *rows, axis=0), "first", DEPTH, 96, out="y"), ["all", 96])
    feed = {name: np.full((count, DEPTH), count, np.float32) for count, name in enumerate("abc", 1)}
    stored = Stored(calibrated(g.model(), [feed], tmp_path)[1])
    assert_describes(stored.inputs("first"), np.concatenate([*feed.values()]))
    assert [stored.range(name)[1] for name in "abc"] == [1, 2, 3]


@pytest.mark.parametrize("flags", [(True, False, True), (False,)])
def test_each_branch_records_the_runs_that_took_it(tmp_path, flags):
    g = new_graph()
    x, branches = g.input("x", ["n", DEPTH]), {}
    for name, change in (("then_branch", "Abs"), ("else_branch", "Neg")):
        branch = g.child(name)
        branch.output(branch.op("MatMul", branch.op(change, x), g.weight(name, DEPTH, 128)), ["n", 128])
        branches[name] = branch.proto()
    g.output(g.op("If", g.input("flag", [1], models.BOOL), out="y", **branches), ["n", 128])
    rows = lifelike_feeds(len(flags), 80, DEPTH, 0)
    feeds = [feed | {"flag": np.array([flag])} for feed, flag in zip(rows, flags, strict=True)]
    source, stats = calibrated(g.model(), feeds, tmp_path)

    stored = Stored(stats)
    for name, flag, change in (("then_branch", True, np.abs), ("else_branch", False, np.negative)):
        if taken := [feed["x"] for feed in feeds if feed["flag"][0] == flag]:
            assert_describes(stored.inputs(name), change(np.concatenate(taken)))
        else:
            assert stored.inputs(name)["rows"] == 0
    both = [rows[0] | {"flag": np.array([flag])} for flag in (True, False)]
    variant = harness.quantize(source, tmp_path / "out", "--calibration", stats, modes=["q4"])["q4"]
    harness.assert_close(harness.infer(variant, both), harness.infer(source, both), harness.TOLERANCE["q4"])


def test_a_copy_of_a_model_is_reported_but_not_run(tmp_path, monkeypatch):
    for name in ("a", "b"):
        harness.save(chain(), tmp_path, name)
    loaded, load = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *given, **named: loaded.append(1) or load(*given, **named)
    )
    onnxq.calibrate(tmp_path / "a.onnx", tmp_path / "one.safetensors", samples=2)
    for_one = len(loaded)
    first, second = onnxq.calibrate(tmp_path, tmp_path / "both.safetensors", samples=2)["models"]
    assert len(loaded) == 2 * for_one > 0
    assert second == first | {"input": str(tmp_path / "b.onnx")}
    onnxq.quantize(tmp_path, modes="q4", calibration=tmp_path / "both.safetensors")


def test_several_passes_give_the_same_statistics(tmp_path):
    source, data = harness.save(chain(), tmp_path), save_feeds(lifelike_feeds(2, 100, DEPTH, 0), tmp_path / "feeds")
    runs = {
        memory: onnxq.calibrate(source, tmp_path / memory, data=data, memory=memory, threads=1)
        for memory in ("1GB", "500kB", "300kB")
    }
    assert [run["models"][0]["passes"] for run in runs.values()] == [1, 2, 1]
    assert (tmp_path / "1GB").read_bytes() == (tmp_path / "500kB").read_bytes()
    assert "do not fit in --memory" in runs["300kB"]["warnings"][0]
    assert "hessian" not in Stored(tmp_path / "300kB").inputs("second")
    assert_has_type(runs["1GB"], reports.CalibrationReport)


def test_a_text_generator_writes_its_own_data(tmp_path):
    source = models.save(models.decoder(), tmp_path / "decoder_model_merged.onnx")
    for name in ("first", "again"):
        report = onnxq.calibrate(source, tmp_path / name, samples=4, threads=1)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "again").read_bytes()
    assert report["models"][0]["weights"] == 6
    inputs = Stored(tmp_path / "first").inputs("lm_head.weight")
    assert inputs["rows"] > 4 * models.WIDTH
    assert (inputs["high"] > inputs["low"]).all()


def test_inputs_that_give_nan_are_refused_and_leave_no_file(tmp_path):
    with pytest.raises(onnxq.Error, match="NaN"):
        calibrated(chain(), [{"x": np.full((2, DEPTH), np.nan, np.float32)}], tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["feeds", "input"]


def test_only_a_calibration_is_replaced(tmp_path):
    source, stats = calibrated(chain(), lifelike_feeds(1, 8, DEPTH, 0), tmp_path)
    before = source.read_bytes()
    with pytest.raises(onnxq.Error, match="not a calibration file"):
        onnxq.calibrate(source, source)
    assert source.read_bytes() == before
    assert onnxq.calibrate(source, stats)["bytes"] == stats.stat().st_size


def test_a_calibration_follows_the_bytes_of_its_model_and_not_the_name(tmp_path):
    source, stats = calibrated(chain(), lifelike_feeds(1, 8, DEPTH, 0), tmp_path)
    harness.quantize(source.rename(source.with_name("renamed.onnx")), tmp_path / "same", "--calibration", stats)
    other = harness.save(models.changed(chain(), lambda weight: weight * 1.001, "second"), tmp_path / "input")
    result = harness.run("quantize", other, "-o", tmp_path / "other", "--calibration", stats, status=1)
    assert "was not made from" in result.stderr
    assert not harness.contents(tmp_path / "other")


def rewritten(path, change_tensor=lambda name, value: value, **metadata):
    stored = Stored(path)
    tensors = {name: np.ascontiguousarray(change_tensor(name, value)) for name, value in stored.tensors.items()}
    save_file(tensors, path, stored.metadata | metadata)


def changing(suffix, change):
    return lambda path: rewritten(path, lambda name, value: change(value) if name.endswith(suffix) else value)


DAMAGE = {
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:-100]), "onnxq calibrate"),
    "empty": (lambda path: path.write_bytes(b""), "onnxq calibrate"),
    "huge header": (lambda path: path.write_bytes(struct.pack("<Q", 1 << 60) + b"{}"), "onnxq calibrate"),
    "weights": (lambda path: save_file({"w": np.ones(3, np.float32)}, path), "holds no calibration"),
    "newer": (lambda path: rewritten(path, version="2"), "upgrade onnxq"),
    "NaN energy": (changing("energy", lambda value: value * np.nan), "not finite"),
    "short vector": (changing("low", lambda value: value[:-1]), "low"),
    "NaN Hessian": (changing("hessian", lambda value: value * np.nan), "Hessian"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_calibration_is_refused(tmp_path, kind):
    source, stats = calibrated(chain(), lifelike_feeds(1, 200, DEPTH, 0), tmp_path)
    damage, message = DAMAGE[kind]
    damage(stats)
    result = harness.run("quantize", source, "-o", tmp_path / "out", "--calibration", stats, status=1)
    assert message in result.stderr
    assert not harness.contents(tmp_path / "out")


def test_a_file_of_version_1_opens_and_helps(tmp_path):
    """The file is never made again: it stands for those that users keep."""
    source, feeds = harness.save(chain(), tmp_path), lifelike_feeds(1, 64, DEPTH, 1)
    plain = harness.quantize(source, tmp_path / "plain", modes=["q4"])["q4"]
    better = harness.quantize(source, tmp_path / "better", "--calibration", STORED, modes=["q4"])["q4"]
    assert mean_error(better, source, feeds) < 0.7 * mean_error(plain, source, feeds)


def test_the_command_shows_a_progress_bar_on_a_terminal(tmp_path):
    data = save_feeds(lifelike_feeds(2, 100, DEPTH, 0), tmp_path / "feeds")
    arguments = ["calibrate", harness.save(chain(), tmp_path), "--data", data, "-o", tmp_path / "stats", "--json"]
    printed, drawn = harness.run_on_terminal([sys.executable, "-m", "onnxq", *arguments])
    assert b"50% running model.onnx" in drawn
    assert json.loads(printed)["models"][0]["weights"] == 2
