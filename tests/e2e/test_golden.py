"""The bytes of every variant of a few generated models, so that a refactoring shows that it changed nothing.

After a change that is meant to alter the output, `make golden` rewrites the hashes; its diff says what moved.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pytest
from cases import CASES, I64, Graph
from harness import DEFAULT_MODES, ROOT, TWO_BIT_MODES, quantize

GOLDEN = ROOT / "tests" / "data" / "golden.txt"
RUNS = {
    "default": ([], DEFAULT_MODES + TWO_BIT_MODES),
    "compat": (["--compat"], DEFAULT_MODES),
    "tjs2": (["--target", "tjs2"], ("q8",)),
    "wasm": (["--target", "wasm"], ("q8", "q4")),
    "tjs4": (["--target", "tjs4"], ("q4", "q4f16", "q2")),
    "ort": (["--target", "ort"], ("q8", "q4", "q2")),
}


# The weights take no function such as exp, whose last bit depends on the processor and on numpy's version.


def decoder():
    """One layer as exporters spell it: two tables, norms in steps, masked attention, GELU and a tied head."""
    g = Graph("main", np.random.RandomState(1))

    def norm(h, name):
        centred = g.op("Sub", h, g.op("ReduceMean", h, axes=[-1]))
        variance = g.op("ReduceMean", g.op("Pow", centred, g.constant(2)), axes=[-1])
        h = g.op("Div", centred, g.op("Sqrt", g.op("Add", variance, g.constant(1e-5))))
        h = g.op("Mul", h, g.tensor(f"{name}.gain", 1 + g.normal(128) ** 2))
        return g.op("Add", h, g.tensor(f"{name}.bias", g.normal(128, scale=0.1)))

    def heads(h, name, order):
        split = g.op("Reshape", g.linear(h, name, 128, 128), g.constant([0, 0, 4, 32], np.int64))
        return g.op("Transpose", split, perm=order)

    words, places = g.tensor("words", g.normal(501, 128, scale=0.1)), g.tensor("places", g.normal(64, 128, scale=0.1))
    ids, positions, mask = (g.input(name, ["b", "n"], I64) for name in ("ids", "positions", "mask"))
    x = g.op("Add", g.op("Gather", words, ids), g.op("Gather", places, positions))
    h = norm(x, "norm1")
    scores = g.op("MatMul", heads(h, "q", [0, 2, 1, 3]), heads(h, "k", [0, 2, 3, 1]))
    keep = g.op("Cast", g.op("Unsqueeze", mask, g.constant([1, 2], np.int64)), to=1)
    penalty = g.op("Mul", g.op("Sub", g.constant(1), keep), g.constant(np.finfo(np.float32).min))
    shares = g.op("Softmax", g.op("Add", g.op("Div", scores, g.constant(32**0.5)), penalty), axis=-1)
    h = g.op("Transpose", g.op("MatMul", shares, heads(h, "v", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
    x = g.op("Add", x, g.linear(g.op("Reshape", h, g.constant([0, 0, 128], np.int64)), "out", 128, 128))
    h = g.op("Add", g.linear(norm(x, "norm2"), "up", 128, 200), g.tensor("up.bias", g.normal(200, scale=0.1)))
    gate = g.op("Add", g.op("Erf", g.op("Div", h, g.constant(2**0.5))), g.constant(1))
    x = g.op("Add", x, g.linear(g.op("Mul", g.op("Mul", h, gate), g.constant(0.5)), "down", 200, 128))
    g.output(g.op("MatMul", norm(x, "norm3"), g.op("Transpose", words), out="logits"), ["b", "n", 501])
    return g.model(14)


def listener():
    """Convolutions, a batch norm, an LSTM and a Gemm."""
    g = Graph("main", np.random.RandomState(2))
    h = g.op("Conv", g.input("x", [1, 33, "t"]), g.tensor("kernel", g.normal(64, 33, 3, scale=0.1)), pads=[1, 1])
    statistics = [g.tensor(name, 0.5 + g.normal(64) ** 2) for name in ("gain", "bias", "mean", "variance")]
    h = g.op("Relu", g.op("BatchNormalization", h, *statistics))
    h = g.op("ConvTranspose", h, g.tensor("up", g.normal(64, 48, 4, scale=0.1)), strides=[2])
    gates = [g.tensor("w", g.normal(1, 256, 48, scale=0.1)), g.tensor("r", g.normal(1, 256, 64, scale=0.1))]
    g.op("LSTM", g.op("Transpose", h, perm=[2, 0, 1]), *gates, hidden_size=64, out=["", "last"])
    last = g.op("Flatten", "last", axis=2)
    g.output(g.op("Gemm", last, g.weight("head", 97, 64), g.tensor("b", g.normal(97)), transB=1, out="y"), [1, 97])
    return g.model()


MODELS = {
    "decoder": decoder,
    "listener": listener,
    "branches": lambda: CASES["if_outer_weights"]()[0],
    "functions": lambda: CASES["local_functions"]()[0],
}


def digest(data):
    return hashlib.sha256(data).hexdigest()[:20]


def hashes(name, folder):
    """{"MODEL/RUN/MODE": hash}, and the hash of the input: if that one differs, the test has changed and not onnxq."""
    model = MODELS[name]()
    found = {f"{name}/input": digest(model.SerializeToString())}
    for run, (flags, modes) in RUNS.items():
        for mode, path in quantize(model, folder / run, *flags, modes=modes).items():
            found[f"{name}/{run}/{mode}"] = digest(path.read_bytes())
    return found


@pytest.mark.parametrize("name", MODELS)
def test_output_has_not_changed(tmp_path, name):
    expected = dict(line.split() for line in GOLDEN.read_text().splitlines() if line.startswith(f"{name}/"))
    found = hashes(name, tmp_path)
    changed = sorted(key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key))
    assert not changed, f"if these are meant to change, run `make golden`: {' '.join(changed)}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in MODELS for row in hashes(name, Path(scratch, name)).items()]
    GOLDEN.write_text("".join(f"{key} {value}\n" for key, value in rows))
