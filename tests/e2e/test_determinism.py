"""Output bytes depend on neither the threads, the memory budget nor the instruction set."""

import hashlib

import numpy as np
import pytest
from cases import I64, Graph
from harness import DEFAULT_MODES, TWO_BIT_MODES, check, contents, quantize, save, simd_targets

FLAGS = {
    "default": [],
    "compat": ["--compat"],
    "compat per channel": ["--compat", "--per_channel", "true", "--is_symmetric", "false", "--quant_type", "0"],
    "rtn per tensor": ["--method", "rtn", "--per_channel", "false", "--block_size", "128"],
    "split": ["--max-file-size", "700000"],
}


def awkward_model():
    """Weights of every layout, with sizes that fit no vector or block, and two that exceed the smallest budget."""
    g = Graph("main", np.random.RandomState(0))
    heavy_tailed = g.rng.standard_t(3, (771, 523)).astype(np.float32)
    heavy_tailed[:40, :3], heavy_tailed[:, 5] = [0.0, -0.0, 1e-41], 0.0
    ties = g.rng.randint(-254, 255, (523, 67)) / 2
    x = g.op("LayerNormalization", g.input("x", ["n", 771]), g.tensor("gain", np.exp(g.normal(771))))
    h = g.op("MatMul", x, g.tensor("w", heavy_tailed))
    g.output(g.op("MatMul", h, g.tensor("ties", ties, np.float32)), ["n", 67])
    g.output(g.op("Gemm", h, g.weight("w_rows", 131, 523), transB=1), ["n", 131])
    table = g.tensor("table", g.normal(3001, 100))
    rows = g.op("Gather", table, g.input("ids", ["n"], I64))
    g.output(g.op("MatMul", rows, g.op("Transpose", table)), ["n", 3001])
    image = g.input("image", [1, 33, 5, 5])
    g.output(g.op("Conv", image, g.tensor("kernel", g.normal(47, 33, 3, 3))), [1, 47, 3, 3])
    g.output(g.op("ConvTranspose", image, g.tensor("up", g.normal(33, 47, 3, 3))), [1, 47, 7, 7])
    gates = [g.tensor("w_gates", g.normal(1, 200, 77)), g.tensor("r_gates", g.normal(1, 200, 50))]
    g.output(g.op("LSTM", g.input("steps", [3, 1, 77]), *gates, hidden_size=50), [3, 1, 1, 50])
    return g.model()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = save(awkward_model(), tmp_path_factory.mktemp("source"))
    check(path)
    return path


def digests(source, folder, *flags, modes=None, env=None):
    modes = modes or (DEFAULT_MODES if "--compat" in flags else DEFAULT_MODES + TWO_BIT_MODES)
    quantize(source, folder, *flags, modes=modes, env=env)
    found = {name: hashlib.sha256(data).hexdigest() for name, data in contents(folder).items()}
    assert len(found) > len(modes)
    return found


@pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
def test_threads_and_memory_do_not_matter(tmp_path, source, flags):
    expected = digests(source, tmp_path / "first", *flags, "--threads", 1)
    for threads, memory in [(1, "1MB"), (2, "3MB"), (3, "1GB"), (16, "1MB")]:
        folder = tmp_path / f"{threads}-{memory}"
        assert digests(source, folder, *flags, "--threads", threads, "--memory", memory) == expected, folder.name


@pytest.mark.parametrize("flags", FLAGS.values(), ids=FLAGS)
def test_simd_target_does_not_matter(tmp_path, source, flags):
    targets = simd_targets()
    assert len(targets) > 1
    expected = digests(source, tmp_path / "best", *flags)
    for target in targets:
        assert digests(source, tmp_path / target, *flags, env={"ONNXQ_SIMD": target}) == expected, target


def test_a_mode_does_not_depend_on_the_others_requested(tmp_path, source):
    together = quantize(source, tmp_path / "together")
    for mode, path in together.items():
        assert quantize(source, tmp_path / mode, modes=[mode])[mode].read_bytes() == path.read_bytes(), mode
