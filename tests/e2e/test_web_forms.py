"""What the default target adds for WebGPU changes no value on the CPU. tests/webgpu shows that it is needed."""

import numpy as np
import pytest
import web_graphs
from cases import CASES
from harness import TOLERANCE, assert_close, check, infer, nodes, quantize, tensor_protos

GRAPHS = {
    "tied": lambda: web_graphs.tied(301, 200),
    "tied in opset 9": lambda: web_graphs.tied(301, 200, opset=9),
    "tied in branches": lambda: web_graphs.tied_in_branches(width=192),
    "ragged": CASES["ragged_and_zero"],
    "three tables": lambda: web_graphs.tables([200] * 3, index_type=web_graphs.I32, width=128, with_biases=True),
}


@pytest.mark.parametrize(
    "flags", ["", "--block_size 64", "--block_size 128 --is_symmetric", "--block_size 256 --accuracy_level 4"]
)
@pytest.mark.parametrize("name", GRAPHS)
def test_the_default_target_computes_what_a_newer_one_does(tmp_path, name, flags):
    model, feeds = GRAPHS[name]()
    modes = ("q4", "q4f16")
    ours = quantize(model, tmp_path / "default", *flags.split(), modes=modes)
    plain = quantize(model, tmp_path / "tjs4", "--target", "tjs4", *flags.split(), modes=modes)
    for mode in modes:
        check(ours[mode])
        assert ours[mode].stat().st_size < 1.02 * plain[mode].stat().st_size + 16_000
        for optimize in (True, False):
            assert_close(infer(ours[mode], feeds, optimize), infer(plain[mode], feeds), 0.02)


def test_a_padded_table_unpacks_for_its_other_readers(tmp_path):
    model, feeds = web_graphs.tied(301, 72, has_other_reader=True)
    path = quantize(model, tmp_path, "--set", "table=q4", modes=["q4"])["q4"]
    assert [304, 3, 16] in [tensor.dims for _, tensor in tensor_protos(path)]
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["q4"])


@pytest.mark.parametrize("shape", [(0, 3), (2, 0)])
def test_no_indices_give_no_rows(tmp_path, shape):
    model, _ = web_graphs.tables([200] * 2, shape=("b", "n"))
    feed = {name: np.zeros(shape, np.int64) for name in ("ids0", "ids1")}
    (result,) = infer(quantize(model, tmp_path, "--set", "table*=q4", modes=["q4"])["q4"], [feed])
    assert [value.shape for value in result.values()] == [(*shape, 64)]


@pytest.mark.parametrize(
    "build",
    [
        lambda: web_graphs.tied(301, 72),
        lambda: web_graphs.tied(301, 72, opset=9),
        lambda: web_graphs.tied(301, 72, stored_transposed=True),
        web_graphs.tied_in_branches,
    ],
    ids=["tied", "opset 9", "stored transposed", "in branches"],
)
def test_a_tied_float16_table_is_read_in_one_orientation(tmp_path, build):
    model, feeds = build()
    path = quantize(model, tmp_path, modes=["fp16"])["fp16"]
    check(path)
    heads = {node.input[1] for node in nodes(path, "MatMul")}
    assert len(heads) == 1
    assert heads <= {node.input[0] for node in nodes(path, "Gather")}
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE["fp16"])
