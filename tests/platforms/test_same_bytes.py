"""Each packed program, made by Clang with libc++, writes what build/onnxq does, which GCC makes with libstdc++."""

import functools

import checkpoints
import harness
import numpy as np
import pytest
import test_determinism
import test_golden
from cases import CASES
from harness import DEFAULT_MODES, TWO_BIT_MODES, contents, save
from machines import RUNNABLE
from random_graphs import generate
from transformer_graphs import random_style, transformer

ALL_MODES = ["--modes", *DEFAULT_MODES, *TWO_BIT_MODES]
# The last case of each architecture, and each way to stretch the rotary frequencies.
ARCHITECTURES = {case.model.partition("For")[0]: name for name, case in checkpoints.CASES.items()}
CHECKPOINTS = sorted({*ARCHITECTURES.values(), "phi3", "t5", *(f"llama {name}" for name in checkpoints.ROPES)})

RUNS = {
    **{
        f"golden {name}": ["quantize", "golden", *flags, "--modes", *modes]
        for name, (flags, modes) in test_golden.RUNS.items()
    },
    "golden webgpu": ["quantize", "golden", "--target", "webgpu", "--modes", "fp16", "q4f16"],
    "golden onnx": ["quantize", "golden", "--target", "onnx", "--modes", "q8", "q4"],
    "golden q8 blocks": ["quantize", "golden", "--target", "ort", "--q8-blocks", "--modes", "q8"],
    **{
        f"awkward {name}": ["quantize", "awkward", *flags, *([] if "--compat" in flags else ALL_MODES)]
        for name, flags in test_determinism.FLAGS.items()
    },
    "graphs": ["quantize", "graphs", *ALL_MODES],
    "graphs compat": ["quantize", "graphs", "--compat"],
    "graphs optimized": ["optimize", "graphs"],
    "calibrated decoder": ["quantize", "golden/decoder.onnx", "--calibration", "decoder.safetensors", *ALL_MODES],
    "static listener": ["quantize", "golden/listener.onnx", "--calibration", "listener.safetensors", "--static"],
    **{f"convert {name}": ["convert", name, *ALL_MODES] for name in CHECKPOINTS},
}


def calibrate(installed, folder, name, feed):
    samples = folder / f"{name} samples"
    samples.mkdir()
    for index in range(8):
        np.savez(samples / f"{index}.npz", **feed(np.random.RandomState(index)))
    installed.run("calibrate", f"golden/{name}.onnx", "--data", samples, "-o", f"{name}.safetensors", cwd=folder)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, installed):
    folder = tmp_path_factory.mktemp("inputs")
    for name, make in test_golden.MODELS.items():
        save(make(), folder / "golden", name)
    save(test_determinism.awkward_model(), folder / "awkward")
    for index, make in enumerate(CASES.values()):
        save(make()[0], folder / "graphs", f"case{index}")
    for seed in range(20):
        save(generate(seed).model, folder / "graphs", f"random{seed}")
        save(transformer(random_style(seed), seed)[0], folder / "graphs", f"transformer{seed}")
    for name in CHECKPOINTS:
        checkpoints.save(checkpoints.CASES[name], folder / name)

    steps = {"positions": np.arange(64)[None], "mask": np.ones((1, 64), np.int64)}
    calibrate(installed, folder, "decoder", lambda rng: {"ids": rng.randint(0, 501, (1, 64)), **steps})
    calibrate(installed, folder, "listener", lambda rng: {"x": rng.randn(1, 33, 40).astype(np.float32)})
    return folder


@pytest.fixture(scope="module")
def expected(inputs):
    @functools.cache
    def of(run):
        harness.run(*RUNS[run], "-o", f"native/{run}", cwd=inputs)
        return contents(inputs / "native" / run)

    return of


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("platform", RUNNABLE)
def test_the_bytes_are_the_native_ones(platform, run, inputs, expected, unpacked):
    unpacked(platform).run(*RUNS[run], "-o", f"{platform}/{run}", cwd=inputs)
    ours, native = contents(inputs / platform / run), expected(run)
    assert any(name.endswith(".onnx") for name in native)
    assert sorted(name for name in ours.keys() | native.keys() if ours.get(name) != native.get(name)) == []
