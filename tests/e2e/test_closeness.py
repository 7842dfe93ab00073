"""Without data, a rehearsal finds the large activations, and the channels that matter most are refined."""

import json

import numpy as np
import pytest
from cases import CASES
from harness import assert_close, check, infer, nodes, quantize, relative_error, run, save, simd_targets
from large_weight_graphs import VOCABULARY, WIDTH, language_model
from more_cases import MORE_CASES
from onnx import TensorProto, helper

ALL_CASES = {**CASES, **MORE_CASES}


def results_of(case, folder, mode, *flags):
    """Those of the variant and of the float model."""
    model, feeds = case
    path = quantize(model, folder, *flags, modes=[mode])[mode]
    check(path)
    return infer(path, feeds)[0]["y"], infer(model, feeds)[0]["y"]


def refinements(model, folder, *flags):
    quantize(model, folder, "--save-recipe", folder / "recipe.json", *flags, modes=["q4"])
    schemes = json.loads((folder / "recipe.json").read_bytes())["models"]["model"]["q4"]["weights"]
    return {name: scheme.split(",")[-1] for name, scheme in schemes.items() if "refine" in scheme}


@pytest.mark.parametrize(("mode", "plain"), [("q4", "q4"), ("q8", "int8")])
def test_large_channels_that_no_gain_shows_are_found(tmp_path, mode, plain):
    case = language_model(outlier=40)
    unbalanced = [f"--set={name}*={plain}" for name in ("table", "query", "key", "value", "gate", "up")]
    found = relative_error(*results_of(case, tmp_path / "default", mode, "--no-refine", "--accuracy_level", 0))
    blind = relative_error(
        *results_of(case, tmp_path / "plain", mode, "--no-refine", "--accuracy_level", 0, *unbalanced)
    )
    assert found < 0.7 * blind


def test_errors_of_a_head_cancel_on_the_mean_of_its_inputs(tmp_path):
    model, feeds = language_model(layers=0)
    offset = next(tensor for tensor in model.graph.initializer if tensor.name == "offset")
    offset.raw_data = np.full(128, 30, np.float32).tobytes()
    assert relative_error(*results_of((model, feeds), tmp_path, "q4", "--no-refine")) < 0.04


def test_sensitive_weights_are_refined_within_a_budget(tmp_path):
    model, _ = language_model(layers=4)
    expected = {"table": "refine=320"} | dict.fromkeys(("down3", "up3", "value0"), "refine")
    assert refinements(model, tmp_path) == expected
    assert refinements(model, tmp_path, "--target", "webgpu") == {"table": "refine=320", "down3": "refine"}
    assert refinements(model, tmp_path, "--no-refine") == {}
    assert refinements(model, tmp_path, "--method", "rtn") == {}


def test_values_of_an_encoders_states_are_not_refined(tmp_path):
    model, _ = language_model(layers=4)
    model.graph.input.append(helper.make_tensor_value_info("states", TensorProto.FLOAT, [1, "n", WIDTH]))
    next(node for node in model.graph.node if "value0" in node.input).input[0] = "states"
    assert [name for name in refinements(model, tmp_path) if name.startswith("value")] == ["value1"]


def test_queries_that_have_grown_are_refined(tmp_path):
    refined = refinements(language_model(layers=4, loud_layer=1)[0], tmp_path)
    assert [name for name in refined if name.startswith(("query", "key"))] == ["query1"]


@pytest.mark.parametrize("mode", ["q4", "q4f16"])
@pytest.mark.parametrize("flags", [[], ["--is_symmetric"], ["--block_size", 64]], ids=str)
def test_common_tokens_are_closer_than_the_rest(tmp_path, mode, flags):
    got, wanted = results_of(language_model(layers=0), tmp_path, mode, *flags)
    assert got.shape[-1] == VOCABULARY
    assert relative_error(got, wanted) < 0.14
    # The lookup's own error is in both.
    assert relative_error(got[..., :192], wanted[..., :192]) < 0.85 * relative_error(got[..., 192:], wanted[..., 192:])


@pytest.mark.parametrize("name", ["plain_mlp", "gemm_attributes", "if_outer_weights", "ragged_and_zero"])
@pytest.mark.parametrize("scheme", ["q4,refine", "q4,block=128,symmetric,smooth,refine"])
def test_refined_weight_is_as_close_as_eight_bits(tmp_path, name, scheme):
    model, feeds = ALL_CASES[name]()
    for path in quantize(model, tmp_path, "--set", f"*={scheme}", modes=["q4", "q4f16"]).values():
        check(path)
        for optimize in (True, False):
            assert_close(infer(path, feeds, optimize), infer(model, feeds), 0.03)


@pytest.mark.parametrize("refined", ["query0", "key0", "value0"])
def test_joined_products_take_a_refinement_along(tmp_path, refined):
    model, feeds = language_model(layers=1)
    flags = ["--no-refine", "--set", f"{refined}=q4,smooth,refine", "--keep", "table", "--accuracy_level", 0]
    joined = quantize(model, tmp_path / "joined", *flags, modes=["q4"])["q4"]
    assert sorted(len(node.output) for node in nodes(joined, "Split")) == [4]
    assert_close(infer(joined, feeds), infer(model, feeds), 0.06)


@pytest.mark.parametrize("word", ["refine=0", "refine=-3", "refine=", "refine=2x", "refine=99999999999999999999"])
def test_a_count_of_refined_channels_must_be_one(tmp_path, word):
    source = save(CASES["plain_mlp"]()[0], tmp_path)
    assert "refine=CHANNELS" in run("quantize", source, "--set", f"*=q4,{word}", status=2).stderr


def test_rehearsed_and_refined_bytes_are_the_same_everywhere(tmp_path):
    source = save(language_model(outlier=40)[0], tmp_path)

    def written(*flags, modes=("q4", "q8"), **options):
        paths = quantize(source, tmp_path / "out", *flags, modes=modes, **options)
        return {mode: path.read_bytes() for mode, path in paths.items()}

    expected = written("--threads", 1)
    assert written("--threads", 3, "--memory", "2MiB") == expected
    assert written(modes=["q8"]) | written(modes=["q4"]) == expected
    for target in simd_targets():
        assert written(env={"ONNXQ_SIMD": target}) == expected, target
