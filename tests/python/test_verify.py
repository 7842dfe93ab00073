"""The command and the function: finding files, the table, the recommendation, gates and errors."""

import json

import numpy as np
import pytest
import verify_models as models
from onnxq._verify import verify
from onnxq._verify.command import main
from onnxq.errors import Error


@pytest.fixture
def repository(tmp_path):
    """A language model with a close variant and a coarse one."""
    model = models.decoder()
    models.write_tokenizer(tmp_path)
    models.save(model, tmp_path / "onnx/decoder_model_merged.onnx")
    models.save(models.stored_as_int8(model), tmp_path / "onnx/decoder_model_merged_quantized.onnx")
    models.save(models.stored_as_int8(model, bits=3), tmp_path / "onnx/decoder_model_merged_q4.onnx")
    return tmp_path


@pytest.fixture
def embedder(tmp_path):
    models.save(models.stored_as_int8(models.mlp()), tmp_path / "model_quantized.onnx")
    return models.save(models.mlp(), tmp_path / "model.onnx")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--threads", "1"])
        return status, *capsys.readouterr()

    return run


def by_label(entry):
    return {variant["label"]: variant for variant in entry["variants"]}


@pytest.mark.parametrize("place", ["", "onnx", "onnx/decoder_model_merged.onnx"])
def test_variants_are_found_by_suffix(repository, place):
    (model,) = verify(repository / place, layers=False)["models"]
    assert model["name"] == "decoder_model_merged"
    assert "text" in model["inputs"]
    assert [variant["dtype"] for variant in model["variants"]] == ["q8", "q4"]


def test_report_has_sizes_times_and_errors(repository):
    (model,) = verify(repository)["models"]
    close, coarse = model["variants"]
    assert close["size"] == (repository / "onnx/decoder_model_merged_quantized.onnx").stat().st_size
    assert close["size"] == sum(close["storage"]["by_type"].values()) < model["reference"]["size"]
    assert close["load_seconds"] > 0 and close["latency_seconds"] > 0
    assert 0 < close["metrics"]["kl"] < 0.002 < 0.1 < coarse["metrics"]["kl"]
    assert close["metrics"]["top1"] > coarse["metrics"]["top1"]
    assert close["metrics"]["perplexity"] == pytest.approx(model["reference"]["metrics"]["perplexity"], rel=0.05)
    assert (close["verdict"], coarse["verdict"]) == ("good", "poor")


def test_table_recommends_a_dtype_and_says_that_inputs_were_built_in(repository, run):
    status, out, _ = run(repository)
    assert status == 0
    assert {"size", "load", "latency", "KL", "top-1", "perplexity"} <= set(out.splitlines()[0].split())
    assert 'dtype: { decoder_model_merged: "q8" }' in out
    assert "No text given, so onnxq used built-in text" in out


def test_float_is_recommended_when_no_variant_is_good(repository):
    coarse = repository / "onnx/decoder_model_merged_q4.onnx"
    assert verify(repository, coarse, layers=False)["dtype"] == {"decoder_model_merged": "fp32"}
    assert verify(repository, coarse, layers=False, max_kl=10)["dtype"] == {"decoder_model_merged": "q4"}


def test_kl_gate(repository, run):
    assert run(repository, "--max-kl", 10, "--no-layers")[0] == 0
    status, out, _ = run(repository, "--max-kl", 0.01, "--json")
    report = json.loads(out)
    assert status == 3 and not report["passed"]
    assert report["failures"] and all(" q4: KL" in failure for failure in report["failures"])


def test_cosine_gate(embedder, run):
    assert run(embedder, "--min-cosine", 0.99)[0] == 0
    status, out, _ = run(embedder, "--min-cosine", 0.9999999)
    assert status == 3
    assert "FAILED: model q8: cosine is 0.999" in out


def test_gate_with_nothing_to_check_is_an_error(embedder, run):
    status, _, err = run(embedder, "--max-kl", 1)
    assert status == 1
    assert "--max-kl has nothing to check" in err


@pytest.mark.parametrize(
    ("variant", "problem"),
    [
        (b"<html>Not found</html>", "HTML or XML page"),
        (b"", "is empty"),
        (models.changed(models.mlp(), lambda w: w * np.nan, "fc1.weight").SerializeToString(), "NaN"),
        (models.mlp(output="renamed").SerializeToString(), 'lacks the output "embedding"'),
        (models.text_encoder().SerializeToString(), "does not run"),
    ],
    ids=["garbage", "empty", "nan", "other output", "other inputs"],
)
def test_broken_variant_fails_without_a_gate_and_spares_the_rest(embedder, run, variant, problem):
    embedder.with_name("model_fp16.onnx").write_bytes(variant)
    status, out, _ = run(embedder, "--json", "--html", embedder.with_name("report.html"))
    variants = by_label(json.loads(out)["models"][0])
    assert status == 3
    assert problem in variants["fp16"]["problem"]
    assert (variants["fp16"]["verdict"], variants["q8"]["verdict"]) == ("failed", "good")


def test_wrong_scale_is_not_good_though_its_cosine_is_perfect(tmp_path):
    models.save(models.changed(models.text_encoder(), lambda w: 2 * w, "encoder.out.weight"), tmp_path / "m_q4.onnx")
    (variant,) = verify(models.save(models.text_encoder(), tmp_path / "m.onnx"), layers=False)["models"][0]["variants"]
    assert variant["metrics"]["cosine"] == pytest.approx(1)
    assert variant["verdict"] == "poor"


def test_named_folders_with_the_same_dtype_are_told_apart(embedder, tmp_path):
    for folder, bits in (("fine", 8), ("coarse", 4)):
        models.save(models.rounded(models.mlp(), bits), tmp_path / folder / "model_quantized.onnx")
    variants = by_label(verify(embedder, [tmp_path / "fine", tmp_path / "coarse"], layers=False)["models"][0])
    assert list(variants) == ["fine/q8", "coarse/q8"]
    assert variants["fine/q8"]["metrics"]["cosine"] > variants["coarse/q8"]["metrics"]["cosine"]


def test_external_data_counts_towards_the_size_and_is_found_by_the_probe(tmp_path):
    for name, model in (("model", models.mlp()), ("model_q4", models.damaged(models.rounded(models.mlp()), "fc2"))):
        models.save(model, tmp_path / f"{name}.onnx", save_as_external_data=True, location=f"{name}.onnx_data")
    (variant,) = verify(tmp_path)["models"][0]["variants"]
    assert variant["size"] == sum(file.stat().st_size for file in tmp_path.glob("model_q4.*"))
    assert [layer["name"] for layer in variant["layers"] if layer["suspect"]] == ["fc2"]


def test_chain_shows_what_each_half_costs(tmp_path):
    encoder, decoder = models.text_encoder(), models.decoder(cross=True)
    models.write_tokenizer(tmp_path)
    models.save(encoder, tmp_path / "encoder_model.onnx")
    models.save(decoder, tmp_path / "decoder_model_merged.onnx")
    models.save(models.stored_as_int8(encoder, bits=2), tmp_path / "encoder_model_quantized.onnx")
    models.save(models.stored_as_int8(decoder), tmp_path / "decoder_model_merged_quantized.onnx")
    report = verify(tmp_path)
    first, second, both = (entry["variants"][0] for entry in (*report["models"], *report["chains"]))
    assert second["metrics"]["kl"] < 0.002 < 0.02 < first["metrics"]["kl"]
    assert both["metrics"]["kl"] == pytest.approx(first["metrics"]["kl"], rel=0.2)
    assert both["size"] == first["size"] + second["size"]
    assert report["dtype"] == {"encoder_model": "fp32", "decoder_model_merged": "q8"}


def test_speech_is_measured_by_its_spectrum(tmp_path):
    table = {symbol: [index] for index, symbol in enumerate("_^$ abdehiklmnoptz.")}
    models.write_json(tmp_path / "voice.onnx.json", {"phoneme_id_map": table})
    models.save(models.voice(), tmp_path / "voice.onnx")
    models.save(models.rounded(models.voice()), tmp_path / "voice_quantized.onnx")
    models.save(models.damaged(models.voice(), "vocoder"), tmp_path / "voice_q4.onnx")
    close, broken = verify(tmp_path)["models"][0]["variants"]
    assert close["metrics"]["snr_db"] > 30 and close["metrics"]["spectral_db"] < 0.5
    assert broken["metrics"]["spectral_db"] > 2 and broken["verdict"] == "suspect"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.onnx"], "no such file"),
        (["empty"], "no float model"),
        (["model.onnx", "empty"], "no variant of model.onnx"),
        (["notes.txt", "model.onnx"], "is not an ONNX model"),
        (["model.onnx", "--data", "missing"], "no such file"),
        (["model.onnx", "--data", "empty"], "holds no data"),
        (["model.onnx", "--data", "notes.txt"], "holds nothing that suits the inputs x"),
        (["model.onnx", "--data", "misnamed.npz"], 'no model has an input "y"'),
        (["model.onnx", "--data", "narrow.npz"], "does not run"),
        (["model.onnx", "--data", "nan.npz"], "the float model gives NaN"),
        (["model.onnx", "--data", "pickled.npz"], "pickled.npz cannot be read"),
        *((["model.onnx", "--data", f"bad.{kind}"], f"bad.{kind} cannot be read") for kind in ("png", "wav", "npz")),
        (["model.onnx", "--html", "missing/report.html"], "its folder does not exist"),
        (["model.onnx", "--html", "model_quantized.onnx"], "is not replaced"),
    ],
)
def test_bad_input_is_explained(embedder, run, monkeypatch, arguments, message):
    folder = embedder.parent
    monkeypatch.chdir(folder)
    (folder / "empty").mkdir()
    for name in ("notes.txt", "bad.png", "bad.wav", "bad.npz"):
        (folder / name).write_text("some words")
    np.savez("misnamed.npz", y=np.zeros(3))
    np.savez("narrow.npz", x=np.zeros((1, 2, 3)))
    np.savez("nan.npz", x=np.full((1, 2, models.WIDTH), np.nan))
    np.savez("pickled.npz", x=np.array([{}]))
    status, out, err = run(*arguments)
    assert (status, out) == (1, "")
    assert message in err and "hint:" in err


@pytest.mark.parametrize("option", [["--max-kl", "nan"], ["--min-cosine", "2"], ["--samples", "0"], ["--what"]])
def test_wrong_usage(embedder, run, option):
    assert run(embedder, *option)[0] == 2


def test_function_raises_the_packages_error(tmp_path):
    with pytest.raises(Error, match="no float model"):
        verify(tmp_path)


def test_names_reach_the_terminal_without_control_codes(tmp_path, run):
    name = "\x1b[2J\u202eevil\nline"
    model = models.mlp(names=("a", name, "b"))
    models.save(models.damaged(model, name), tmp_path / 'it"s\x1b_q4.onnx')
    _, out, _ = run(models.save(model, tmp_path / 'it"s\x1b.onnx'))
    assert r"layer \x1b[2J\u202eevil\nline looks damaged" in out
    assert r'dtype: { "it\"s\u001b": "fp32" }' in out
    assert out.replace("\n", "").isprintable()
