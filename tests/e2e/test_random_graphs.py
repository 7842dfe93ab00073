"""A valid model never gives an invalid one. ONNXQ_RANDOM_SEEDS=N tries seeds 0 to N - 1, and A:B tries a range."""

import os

import numpy as np
import onnx
import pytest
from harness import (
    DEFAULT_MODES,
    IS_ORACLE,
    TOLERANCE,
    TWO_BIT_MODES,
    check,
    infer,
    interface,
    nodes,
    quantize,
    relative_error,
)
from random_graphs import HANDS, generate
from random_operators import OPSETS, opsets_of

SEEDS = range(*map(int, os.environ.get("ONNXQ_RANDOM_SEEDS", "60").split(":")))

# The relative error that honest rounding leaves in one Gaussian weight (for 8 bits, with its input's).
WEIGHT_NOISE = {
    "fp16": 0.001,
    **dict.fromkeys(("q8", "int8", "uint8"), 0.02),
    **dict.fromkeys(("q4", "q4f16", "bnb4"), 0.1),
    **dict.fromkeys(TWO_BIT_MODES, 0.35),
}

# onnxruntime has no CPU kernel for the first two. The third needs a locale that a machine may lack.
NOT_COVERED = {"ImageDecoder", "DeformConv", "StringNormalizer"}


def test_the_seeds_cover_every_standard_operator_and_opset():
    models = [generate(seed).model for seed in range(HANDS)]
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain and opsets_of(schema.name)}
    used = {node.op_type for model in models for node in nodes(model)}
    assert standard - used == NOT_COVERED
    assert {model.opset_import[0].version for model in models} == set(OPSETS)
    assert any(model.functions for model in models)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_mode_of_a_random_graph(tmp_path, seed):
    graph = generate(seed)
    check(graph.model)
    expected = infer(graph.model, graph.feeds)
    assert all(np.isfinite(value).all() for result in expected for value in result.values())
    modes = DEFAULT_MODES if IS_ORACLE else DEFAULT_MODES + TWO_BIT_MODES
    perturbed = {noise: infer(generate(seed, noise).model, graph.feeds) for noise in {WEIGHT_NOISE[m] for m in modes}}

    for mode, path in quantize(graph.model, tmp_path, modes=modes).items():
        check(path)
        assert interface(path) == interface(graph.model), mode
        for got, wanted, noisy in zip(infer(path, graph.feeds), expected, perturbed[WEIGHT_NOISE[mode]], strict=True):
            for name, value in wanted.items():
                assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape), (mode, name)
                assert np.isfinite(got[name]).all(), (mode, name)
                if name in graph.smooth_outputs:
                    # A chain that magnifies any noise in its weights may magnify rounding too.
                    limit = max(TOLERANCE[mode], 3 * relative_error(noisy[name], value))
                    assert relative_error(got[name], value) <= limit < np.inf, (mode, name)
