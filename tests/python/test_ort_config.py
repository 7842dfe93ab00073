"""`--config` takes the ort_config.json that Optimum writes."""

import harness
import numpy as np
import onnx
import pytest
from calibrating import save_feeds
from optimum.onnxruntime import AutoOptimizationConfig, AutoQuantizationConfig, ORTConfig, ORTQuantizer
from package_models import FEED, two_layers
from test_command import run
from test_static import pictures, residual_network


def saved(folder, quantization=None, **more):
    ORTConfig(quantization=quantization, **more).save_pretrained(folder)
    return folder / "ort_config.json"


def stored(model):
    return sorted(
        (tensor.dtype.name, tensor.tobytes()) for tensor in harness.tensors(model).values() if tensor.size > 1000
    )


@pytest.mark.parametrize("keywords", [{}, {"per_channel": False}, {"nodes_to_exclude": ["second_MatMul"]}])
def test_with_compat_the_weights_are_optimums(tmp_path, keywords):
    source = harness.save(two_layers(), tmp_path)
    ORTQuantizer(source).quantize(AutoQuantizationConfig.avx512(is_static=False, **keywords), tmp_path / "theirs")
    harness.run(
        "quantize", source, "--config", tmp_path / "theirs/ort_config.json", "--compat", "-o", tmp_path / "ours"
    )
    assert [path.name for path in (tmp_path / "ours").glob("*.onnx")] == ["model_quantized.onnx"]
    assert stored(tmp_path / "ours/model_quantized.onnx") == stored(tmp_path / "theirs/model_quantized.onnx")


@pytest.mark.parametrize(
    ("keywords", "floats"),
    [
        ({}, []),
        ({"operators_to_quantize": ["MatMul", "Add"]}, []),
        ({"operators_to_quantize": ["Conv"]}, ["w1", "w2"]),
        ({"nodes_to_exclude": ["second_MatMul"]}, ["w2"]),
        ({"nodes_to_quantize": ["second_MatMul"]}, ["w1"]),
    ],
)
def test_the_choice_of_nodes_is_obeyed(tmp_path, keywords, floats):
    config = saved(tmp_path, AutoQuantizationConfig.arm64(is_static=False, **keywords))
    output = harness.quantize(harness.save(two_layers(), tmp_path), tmp_path, "--config", config, modes=["q8"])["q8"]
    assert (
        sorted(name for name, one in harness.tensors(output).items() if one.size > 1000 and one.dtype == np.float32)
        == floats
    )
    harness.assert_close(harness.infer(output, [FEED]), harness.infer(two_layers(), [FEED]), 0.05)


def test_what_is_not_obeyed_is_said(tmp_path):
    config = saved(tmp_path, AutoQuantizationConfig.avx2(is_static=False))
    result = harness.run("quantize", harness.save(two_layers(), tmp_path), "--config", config)
    assert "weights_symmetric" in result.stderr
    assert {kind for kind, _ in stored(tmp_path / "model_quantized.onnx")} == {"uint8"}


def test_a_static_config_asks_for_data_and_then_sets_the_activations(tmp_path):
    config = saved(tmp_path, AutoQuantizationConfig.tensorrt())
    command = ["quantize", harness.save(residual_network(), tmp_path), "--config", config]
    assert "--static --calibrate --data" in harness.run(*command, status=2).stderr
    result = run(*command, "--static", "--calibrate", "--data", save_feeds(pictures(0), tmp_path / "feeds"))
    assert result.returncode == 0, result.stderr
    model = onnx.load(tmp_path / "model_quantized.onnx")
    zeros = [harness.tensors(model)[node.input[2]] for node in harness.nodes(model, "QuantizeLinear")]
    assert {(zero.dtype.name, zero.item()) for zero in zeros} == {("int8", 0)}


def test_a_record_of_optimising_gives_float16_or_an_error(tmp_path):
    source = harness.save(two_layers(), tmp_path)
    harness.run("quantize", source, "--config", saved(tmp_path, optimization=AutoOptimizationConfig.O4()))
    assert sorted(path.name for path in tmp_path.glob("*.onnx")) == ["model.onnx", "model_fp16.onnx"]
    result = harness.run(
        "quantize", source, "--config", saved(tmp_path, optimization=AutoOptimizationConfig.O2()), status=1
    )
    assert "onnxq optimize" in result.stderr


def test_a_recipe_that_would_lose_the_choice_of_nodes_is_refused(tmp_path):
    config = saved(tmp_path, AutoQuantizationConfig.arm64(is_static=False, nodes_to_exclude=["first"]))
    flags = ["--config", config, "--save-recipe", tmp_path / "recipe.json"]
    assert "cannot record" in harness.run("quantize", harness.save(two_layers(), tmp_path), *flags, status=2).stderr
