"""Each form that onnxq writes computes in both clients what it does on the native CPU provider."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import large_weight_graphs
import numpy as np
import pytest
import web_graphs
from cases import CASES
from fault_graphs import FAULTS, ON_WEBGPU
from harness import DEFAULT_MODES, TOLERANCE, TWO_BIT_MODES, assert_close, check, infer, nodes, quantize, run, save
from on_cpu import infer_with_cache
from transformer_graphs import DECODER, ENCODER, WIDTH, transformer
from web_graphs import I32
from web_runtime import CLIENTS, Client, ClientError

AGREEMENT = 0.04
GPU_MODES = ("q4", "q4f16", "fp16")


@pytest.fixture
def agrees(clients, tmp_path):
    """Quantizes, and holds each client to the CPU. Returns {mode: {client: Result}}."""

    def compare(case, *flags, modes=("q4",), names=CLIENTS, provider="webgpu"):
        model, feeds, cache = (*case, {})[:3]
        floats, results = infer_with_cache(model, feeds, cache), {}
        for mode, path in quantize(model, tmp_path, *flags, modes=modes).items():
            check(path)
            with ThreadPoolExecutor() as pool:
                running = {name: pool.submit(clients[name].run, path, feeds, provider, cache) for name in names}
                expected = infer_with_cache(path, feeds, cache)
            assert_close(expected, floats, TOLERANCE[mode])
            results[mode] = {name: future.result() for name, future in running.items()}
            for name, result in results[mode].items():
                print(mode, name)  # Shown with a failure.
                assert provider == "wasm" or all(run.dispatches for run in result.runs)
                assert_close(result.outputs, expected, AGREEMENT)
        return results

    return compare


@pytest.mark.parametrize("name", ON_WEBGPU[1:])
def test_known_fault_is_avoided(agrees, name):
    agrees(FAULTS[name](), modes=GPU_MODES)


# Every form


@pytest.mark.parametrize(
    ("name", "modes"),
    [
        ("plain_mlp", GPU_MODES + TWO_BIT_MODES),
        ("if_outer_weights", GPU_MODES),
        ("gemm_attributes", ("q4",)),
        ("conv_transpose", ("q4f16",)),
        ("rmsnorm_overflow", ("q4f16",)),
    ],
)
def test_form_runs_on_webgpu(agrees, name, modes):
    agrees(CASES[name](), modes=modes)


def test_masked_attention_runs_on_webgpu(agrees):
    model, feeds = CASES["attention_mask_min"]()
    agrees((model, feeds), modes=("q4f16",), names=["tjs4"])
    agrees((model, feeds[:1]), modes=("q4f16",), names=["tjs3"])  # There a wholly masked row is NaN in float too.


@pytest.mark.parametrize(
    "flags", [("--is_symmetric",), ("--method", "rtn", "--block_size", 16), ("--target", "wasm")], ids=str
)
def test_option_runs_on_webgpu(agrees, flags):
    agrees(web_graphs.tied(301, 72), *flags)


def test_target_of_the_newer_client_runs_there(agrees):
    agrees(web_graphs.tables([200] * 3), "--target", "tjs4", names=["tjs4"])
    agrees(web_graphs.product([5], 200, 67), "--target", "tjs4", "--block_size", 128, names=["tjs4"])
    agrees(web_graphs.product([1, 5], 100, 131), "--target", "tjs4", modes=("q4", "q2", "q2f16"), names=["tjs4"])


@pytest.mark.parametrize("provider", ["webgpu", "wasm"])
def test_refined_products_run_in_both_clients(agrees, provider):
    model, _ = large_weight_graphs.language_model(layers=8)
    agrees((model, [{"ids": np.array([[0, 7, 900, 8191]])}]), modes=("q4", "q4f16"), provider=provider)


@pytest.mark.parametrize("name", ["bfloat16_weight", "large_filters", "stacked_experts"])
def test_unusual_weight_runs_on_webgpu(agrees, name):
    agrees(getattr(large_weight_graphs, name)(), modes=("q4", "q4f16"))


@pytest.mark.parametrize("provider", ["webgpu", "wasm"])
def test_q8_in_blocks_runs_in_the_newer_client(agrees, provider):
    agrees(
        CASES["tied_embedding"](), "--q8-blocks", "--target", "tjs4", modes=("q8",), names=["tjs4"], provider=provider
    )


@pytest.mark.parametrize("provider", ["webgpu", "wasm"])
def test_experts_keep_every_row_in_every_run(clients, tmp_path, provider):
    model, feeds = large_weight_graphs.fused_experts()
    for path in quantize(model, tmp_path, modes=("q4", "q4f16")).values():
        expected = infer_with_cache(path, feeds, {})
        assert_close(clients["tjs4"].run(path, feeds * 60, provider).outputs, expected * 60, AGREEMENT)


@pytest.mark.parametrize("name", ["tied_embedding", "if_outer_weights", "conv_variants", "lstm_bidirectional"])
def test_every_mode_runs_in_webassembly(agrees, name):
    agrees(CASES[name](), modes=DEFAULT_MODES + TWO_BIT_MODES, provider="wasm")


def test_padded_forms_run_in_webassembly(agrees):
    agrees(web_graphs.tied(301, 72), modes=GPU_MODES, provider="wasm")


# Lookups

LARGE = 17_000  # Rows of a table that is too large to unpack at load.
LOOKUPS = {
    "three alike": ({"rows": [200] * 3}, []),
    "free shapes": ({"rows": [200] * 3, "shape": ("b", "n")}, []),
    "int32": ({"rows": [200] * 3, "index_type": I32}, []),
    "float tables by the same indices": ({"rows": [200] * 3, "with_biases": True}, []),
    "symmetric": ({"rows": [200] * 3}, ["--is_symmetric"]),
    "two bits": ({"rows": [200] * 3}, ["--set", "table1=q2"]),
    "nf4": ({"rows": [200] * 3}, ["--set", "table*=nf4,block=64"]),
    "large in 8 bits": ({"rows": [LARGE] * 3}, ["--set", "table0=int8", "--set", "table2=uint8"]),
}


@pytest.mark.parametrize(("shape", "flags"), LOOKUPS.values(), ids=LOOKUPS)
def test_lookups_do_not_disturb_each_other(agrees, shape, flags):
    agrees(web_graphs.tables(**shape), *flags)


def test_lookups_in_branches(agrees):
    agrees(web_graphs.tied_in_branches(), modes=GPU_MODES)


def test_lookups_stay_on_the_gpu_or_never_wait_for_it(agrees):
    """A table of 4 bits, a large one of 8, and a small one."""
    results = agrees(web_graphs.tables([400_000, LARGE, 100], shape=("b", "n")))["q4"]
    assert results["tjs4"].on_cpu["Gather"] == 0
    assert results["tjs3"].on_cpu["Gather"] == 2
    for result in results.values():
        assert result.runs[0].readbacks == 1  # The output.
        assert result.runs[0].dispatches <= 15


@pytest.mark.parametrize(
    ("mode", "case", "bytes_each"),
    [
        ("fp16", web_graphs.tied(4096, 128), 2),
        ("fp16", web_graphs.tied(4096, 128, stored_transposed=True), 2),
        ("q4f16", web_graphs.tied(4096, 128), 0.85),  # With scales and zero points in float32 for the lookup.
        ("q4", web_graphs.tied(4097, 128), 0.9),
    ],
)
def test_tied_table_is_on_the_gpu_once(tmp_path, mode, case, bytes_each):
    model, feeds = case
    path = quantize(model, tmp_path, modes=[mode])[mode]
    with Client("tjs4") as fresh:
        size = fresh.run(path, []).gpu_bytes
    assert 0.5 < size / (4096 * 128) < bytes_each * 1.1
    assert_close(infer(path, feeds), infer(model, feeds), TOLERANCE[mode])


# Products


@pytest.mark.parametrize(
    ("leading", "depth", "channels", "block"),
    [
        ([1, 5], 32, 130, 32),  # One byte of zero points for each channel.
        ([2, 3], 96, 129, 16),  # Three.
        ([5], 256, 33, 64),  # Two.
        ([5], 131, 97, 32),  # From here on, the last block is not full.
        ([1, 5], 50, 128, 16),
        ([1, 5], 200, 67, 128),
        ([5], 700, 130, 256),
    ],
)
def test_product_of_any_size(agrees, leading, depth, channels, block):
    agrees(web_graphs.product(leading, depth, channels), "--block_size", block)


@pytest.mark.parametrize("opset", [9, 17])
def test_tied_table_of_any_size(agrees, opset):
    agrees(web_graphs.tied(301, 72, opset), modes=GPU_MODES)


@pytest.mark.parametrize("flags", [(), ("--is_symmetric",)], ids=str)
def test_large_blocks_in_branches(agrees, flags):
    agrees(web_graphs.tied_in_branches(width=192), "--block_size", 64, *flags, modes=("q4", "q4f16"))


def test_padding_does_not_read_the_next_row(agrees):
    agrees(web_graphs.product_beside_nan(), modes=("q4", "q4f16"))


def test_a_newer_target_pads_nothing(tmp_path):
    model, _ = web_graphs.product([1, 5], 100, 131)
    path = quantize(model, tmp_path, "--target", "tjs4", modes=["q4"])["q4"]
    assert {node.op_type for node in nodes(path)} == {"Mul", "MatMulNBits", "Cast", "Reshape"}
    (product,) = (node for node in nodes(path) if node.op_type == "MatMulNBits")
    assert {"K": 100, "N": 131}.items() <= {attribute.name: attribute.i for attribute in product.attribute}.items()


# Caches


@pytest.mark.parametrize("declared", [True, False])
def test_attention_decodes_with_a_float32_cache(agrees, declared):
    agrees(web_graphs.cached_attention(declared), modes=("q4f16",))


@pytest.mark.parametrize("operator", web_graphs.WITHOUT_HALF_SHADER)
def test_an_operator_without_a_float16_shader_stays_on_the_gpu(agrees, operator):
    for result in agrees(web_graphs.behind_a_product(operator), modes=("fp16",))["fp16"].values():
        assert not result.on_cpu


@pytest.mark.parametrize(("declared", "fused"), [(True, True), (False, True), (True, False), (False, False)])
def test_attention_over_many_steps_loses_no_terms(agrees, declared, fused):
    agrees(web_graphs.even_attention(8192, declared, fused), modes=("fp16",))


@pytest.mark.parametrize("fused", [True, False])
def test_attention_over_few_steps_stays_in_float16(agrees, fused):
    results = agrees(web_graphs.even_attention(512, True, fused), modes=("fp16",))
    assert results["fp16"]["tjs4"].runs[0].shaders["Cast"] == 3  # Two inputs and the output.


# Fused operators

STYLES = {
    "decoder": DECODER,
    "encoder": ENCODER,
    "unmasked": dataclasses.replace(ENCODER, mask="none", activation="tanh gelu", scale="odd", opset=17),
    "merged": dataclasses.replace(DECODER, mask="infinite", groups=1, turned=WIDTH // 2, scale="none", branches=True),
}


@pytest.mark.parametrize("provider", ["webgpu", "wasm"])
@pytest.mark.parametrize("style", STYLES)
def test_optimised_float_model_is_exact(clients, tmp_path, style, provider):
    """Its first feed is long enough for the shader that Vulkan gets wrong, which would leave an error of 0.02."""
    model, feeds = transformer(STYLES[style])
    path = tmp_path / "fast" / "model.onnx"
    run("optimize", save(model, tmp_path), "-o", path)
    for client in clients.values():
        assert_close(client.run(path, feeds, provider).outputs, infer(model, feeds), 1e-4)


@pytest.mark.parametrize("style", ["decoder", "encoder", "unmasked"])
def test_variant_of_a_fused_layer_runs_on_webgpu(agrees, style):
    for by_client in agrees(transformer(STYLES[style]), modes=GPU_MODES).values():
        assert by_client["tjs4"].runs[0].shaders["AttentionProbs"] == (style != "encoder")
        for name, result in by_client.items():
            # The decoder's own mask has a Not, which version 3 runs on the GPU, before an And, which it cannot.
            for_mask = (name, style) == ("tjs3", "decoder")
            assert [run.readbacks for run in result.runs] == [len(run.outputs) + for_mask for run in result.runs]


def test_a_fused_layer_runs_in_webassembly(agrees):
    agrees(transformer(DECODER), modes=("q8", *GPU_MODES), provider="wasm")


# The harness itself


@pytest.mark.parametrize("name", CLIENTS)
def test_a_refusal_is_reported_and_survived(name):
    model, feeds = web_graphs.product([5], 32, 32)
    with Client(name, timed=True) as client:
        with pytest.raises(ClientError, match="invalid dimensions"):
            client.run(model, [{"x": np.zeros((5, 31), np.float32)}], "wasm")
        assert_close(client.run(model, feeds, "wasm", repeats=2).outputs, infer(model, feeds), 1e-5)
