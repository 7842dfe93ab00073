"""Each architecture that `convert` builds computes what transformers does."""

import json

import checkpoints
import pytest
from checkpoints import CASES, DECODERS
from comparing import Comparison
from harness import check, contents, nodes, run

EXACT = 1e-4
# After some twenty Gaussian weights, of which each costs 4 bits about 0.08.
ROUNDED = {"_fp16": 0.01, "_quantized": 0.1, "_q4": 0.5, "_q4f16": 0.5}


def convert(source, output, *flags):
    """With an empty PATH, so that nothing can be handed to Python."""
    return json.loads(run("convert", source, "-o", output, "--json", *flags, env={"PATH": ""}).stdout)


@pytest.mark.parametrize("name", CASES)
def test_it_matches_transformers(name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "checkpoint")
    model = checkpoints.load(source)
    convert(source, tmp_path / "out", "--modes", "fp16", "q8", "q4", "q4f16")
    for path in (tmp_path / "out" / "onnx").iterdir():
        check(path)
    for suffix, limit in {"": EXACT, **ROUNDED}.items():
        errors = Comparison(model, tmp_path / "out", suffix).errors()
        if suffix.startswith("_q4"):
            # The cosines of random towers are close to zero, so 4 bits are judged by the vectors themselves.
            errors = {output: error for output, error in errors.items() if not output.startswith("logits_per_")}
        assert max(errors.values()) <= limit, (suffix, errors)

    # The fused graph that the variants have, without their rounding.
    convert(source, tmp_path / "fused", "--modes", "q4", "--keep", "*", "--no-float")
    assert max(Comparison(model, tmp_path / "fused", "_q4").errors().values()) <= EXACT


@pytest.mark.parametrize("name", ["t5", "MPNetModel"])
def test_far_positions_get_their_buckets(name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "checkpoint")
    convert(source, tmp_path / "out", "--float-only")
    comparison = Comparison(checkpoints.load(source), tmp_path / "out", chunks=(140, 1), length=150)
    assert max(comparison.errors().values()) <= EXACT


@pytest.mark.parametrize("name", DECODERS)
def test_the_webgpu_target_matches_transformers(name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "checkpoint")
    model, out = checkpoints.load(source), tmp_path / "out"
    convert(source, out, "--target", "webgpu", "--modes", "fp16", "q8", "q4", "q4f16")
    for suffix, limit in {"": EXACT, **ROUNDED}.items():
        # Short of the length at which Phi-3 changes its frequencies, past it, and long enough for the guard's branch.
        for chunks in [(6, 1, 1), (9, 1, 1), (37, 1)]:
            assert max(Comparison(model, out, suffix, chunks=chunks).errors().values()) <= limit, (suffix, chunks)


@pytest.mark.parametrize("name", ["gpt2", "llama", "whisper", "musicgen"])
def test_a_config_asks_for_the_optional_parts(name, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "checkpoint")
    optional = ["decoder_model", "decoder_with_past_model", "decoder_model_merged", "encodec_encoder"]
    (tmp_path / "wanted.json").write_text(json.dumps({"per_model_config": {part: {} for part in optional}}))
    convert(source, tmp_path / "out", "--config", tmp_path / "wanted.json")
    assert {f"{part}.onnx" for part in optional[: 3 + (name == "musicgen")]} <= set(contents(tmp_path / "out" / "onnx"))
    assert max(Comparison(checkpoints.load(source), tmp_path / "out").errors().values()) <= EXACT


@pytest.mark.parametrize(
    ("name", "count"), [("llama", 2), ("gpt2", 2), ("neox", 2), ("qwen3", 2), ("gemma3", 2), ("phi3", 2)]
)
def test_a_decoder_is_fused(name, count, tmp_path):
    source = checkpoints.save(CASES[name], tmp_path / "checkpoint")
    report = convert(source, tmp_path / "out", "--modes", "q8")
    fused = {one["pattern"]: one["count"] for one in report["models"][0]["fusions"] if not one["reason"]}
    assert (fused["attention"], fused.get("rotary embedding", 0)) == (count, 2 * count * (name != "gpt2"))
    assert not nodes(tmp_path / "out" / "onnx" / "model_quantized.onnx", "Softmax")


def test_the_comparison_notices_another_model(tmp_path):
    source = checkpoints.save(CASES["llama"], tmp_path / "checkpoint")
    convert(source, tmp_path / "out", "--float-only")
    checkpoints.edit_config(source, rope_parameters={"rope_type": "default", "rope_theta": 9000.0})
    assert max(Comparison(checkpoints.load(source), tmp_path / "out").errors().values()) > 10 * EXACT
