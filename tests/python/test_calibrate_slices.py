"""A model that is calibrated one slice at a time gives the statistics of the whole."""

import harness
import numpy as np
import onnxq
import onnxruntime
import pytest
import verify_models as models
from calibrating import lifelike_feeds, new_graph, save_feeds
from onnx import helper
from onnxq._measure.calibration import observer
from stored_calibration import Stored

DEPTH = 128


def stack(middle):
    """Four layers around `middle`, with a residual that passes them all."""
    g = new_graph()
    x = g.op("Tanh", g.input("x", ["n", DEPTH]))
    hidden = g.op("Relu", g.linear(g.linear(x, "a", DEPTH, DEPTH), "b", DEPTH, DEPTH))
    hidden = g.linear(g.linear(middle(g, hidden), "c", DEPTH, DEPTH), "d", DEPTH, DEPTH)
    g.output(g.op("Add", hidden, x, out="y"), ["n", DEPTH])
    return g.model()


def plain(_g, x):
    return x


def shared_weight(g, x):
    weight = g.weight("shared", DEPTH, DEPTH)
    return g.op("MatMul", g.linear(g.op("MatMul", x, weight), "between", DEPTH, DEPTH), weight)


def transposed_weight(g, x):
    weight = g.op("Transpose", g.weight("turned", DEPTH, DEPTH))
    return g.op("MatMul", g.linear(x, "between", DEPTH, DEPTH), weight)


def sequence(g, x):
    held = g.op("SequenceConstruct", x, x)
    y = g.linear(x, "between", DEPTH, DEPTH)
    return g.op("Add", y, g.op("Slice", *slicing(g, g.op("ConcatFromSequence", held, axis=1))))


def slicing(g, x):
    return [x, *(g.op("Constant", value_ints=[number]) for number in (0, DEPTH, 1))]


def branch(g, x):
    """Only the branches read `x` after the cut."""
    y, branches = g.linear(x, "between", DEPTH, DEPTH), {}
    for name in ("then_branch", "else_branch"):
        child = g.child(name)
        child.output(child.op("MatMul", child.op("Add", x, y), g.weight(name, DEPTH, DEPTH)), ["n", DEPTH])
        branches[name] = child.proto()
    return g.op("If", g.op("Greater", g.op("ReduceMax", x), g.op("ReduceMin", x)), **branches)


@pytest.fixture
def calibrate(tmp_path, monkeypatch):
    """Returns the statistics, and the number of instrumented models that were loaded."""
    loaded, load = [], onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *a, **k: loaded.append(a[0]) or load(*a, **k))

    def run(source, slice_bytes, **options):
        loaded.clear()
        monkeypatch.setattr(observer, "SLICE_BYTES", slice_bytes)
        onnxq.calibrate(source, tmp_path / "stats", threads=1, **options)
        assert str(source) not in loaded
        return Stored(tmp_path / "stats"), sum("instrumented" in name for name in loaded)

    return run


def assert_same(sliced, whole):
    assert sliced.model["inputs"] == whole.model["inputs"]
    assert sorted(sliced.model["values"]) == sorted(whole.model["values"])
    for value in whole.model["values"]:
        assert sliced.range(value) == pytest.approx(whole.range(value), rel=1e-3)
    assert sliced.tensors.keys() == whole.tensors.keys()
    for name, tensor in whole.tensors.items():
        if not name.endswith("/ranges"):
            np.testing.assert_allclose(sliced.tensors[name], tensor, rtol=1e-3, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("middle", "slices"), [(plain, 4), (shared_weight, 5), (transposed_weight, 6), (sequence, 4), (branch, 5)]
)
@pytest.mark.parametrize("memory", ["1GiB", "600kB"])
def test_slices_give_the_statistics_of_the_whole(tmp_path, calibrate, middle, slices, memory):
    source = harness.save(stack(middle), tmp_path)
    data = save_feeds(lifelike_feeds(3, 50, DEPTH, 0), tmp_path / "feeds")
    whole, count = calibrate(source, 0, data=data)
    assert count == 1
    sliced, count = calibrate(source, 1, data=data, memory=memory)
    assert count == slices
    assert_same(sliced, whole)


def test_a_decoder_with_a_branch_for_its_cache_runs_whole(tmp_path, calibrate):
    stored, count = calibrate(models.save(models.decoder(), tmp_path / "model.onnx"), 1, samples=2)
    assert count == 1
    assert all(group["rows"] for group in stored.model["inputs"])


def test_a_branch_without_weights_does_not_keep_a_decoder_whole(tmp_path, calibrate):
    model = models.decoder("with_past")
    branches = {
        name: helper.make_graph(
            [helper.make_node("Identity", ["logits"], [name])],
            name,
            [],
            [models.value(name, models.F32, "b", "n", "v")],
        )
        for name in ("then_branch", "else_branch")
    }
    model.graph.node.append(helper.make_node("If", ["flag"], ["same"], **branches))
    model.graph.initializer.append(helper.make_tensor("flag", models.BOOL, [], [True]))
    model.graph.output.append(models.value("same", models.F32, "b", "n", "v"))
    _, count = calibrate(models.save(model, tmp_path / "model.onnx"), 1, samples=2)
    assert count > 1


def test_a_range_holds_zero_and_passes_through_a_rearrangement(tmp_path, calibrate):
    g = new_graph()
    raised = g.op("Exp", g.input("x", ["n", DEPTH]), out="raised")
    g.output(g.op("Neg", g.op("Transpose", raised, out="turned"), out="y"), [DEPTH, "n"])
    data = save_feeds([{"x": np.ones((2, DEPTH), np.float32)}], tmp_path / "feeds")
    stored, _ = calibrate(harness.save(g.model(), tmp_path), 0, data=data)
    assert stored.range("raised") == stored.range("turned") == pytest.approx([0, np.e])
    assert stored.range("y") == pytest.approx([-np.e, 0])


def test_a_value_that_was_always_empty_has_no_range(tmp_path, calibrate):
    g = new_graph()
    g.output(g.op("Concat", g.input("x", ["n", DEPTH]), g.input("past", ["m", DEPTH]), axis=0), ["all", DEPTH])
    feed = {"x": np.ones((2, DEPTH), np.float32), "past": np.ones((0, DEPTH), np.float32)}
    stored, _ = calibrate(harness.save(g.model(), tmp_path), 0, data=save_feeds([feed], tmp_path / "feeds"))
    assert stored.range("past") == [np.inf, -np.inf]
