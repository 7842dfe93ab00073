"""quantize_config.json: obeying one, and leaving a true one."""

import codecs
import json

import pytest
from cases import CASES
from harness import ROOT, attributes, contents, nodes, output_path, run, save, tensors

SAMPLES = sorted((ROOT / "tests" / "data" / "configs").glob("*.txt"))
MLP_OPS = ["Add", "MatMul", "Relu"]


def sample_json(sample):
    text = sample.read_text()
    return json.loads(text[text.index("{") :])


def add_models(folder, *names, case="plain_mlp"):
    return [save(CASES[case]()[0], folder, name) for name in names]


def given(folder, config):
    path = folder / "given.json"
    path.write_text(json.dumps(config))
    return path


def recorded(folder):
    return json.loads((folder / "quantize_config.json").read_text())


def eight_bit_form(path):
    """(weight_type, per_channel, reduce_range), as the first weight of a quantized plain_mlp shows them."""
    stored = tensors(path)
    codes = stored[nodes(path, "MatMulInteger")[0].input[1]]
    per_channel = any(value.dtype.kind == "f" and value.size == 256 for name, value in stored.items() if name != "b1")
    return (
        {"int8": "QInt8", "uint8": "QUInt8"}[codes.dtype.name],
        per_channel,
        int(codes.max()) - int(codes.min()) <= 128,
    )


@pytest.mark.parametrize("flags", [[], ["--compat"]], ids=["default", "compat"])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_a_sample_is_obeyed_and_written_back(tmp_path, sample, flags):
    expected = sample_json(sample)
    section = expected.get("q8", expected)
    add_models(tmp_path / "onnx", *section["per_model_config"])
    run("quantize", tmp_path, "--config", sample, *flags)

    assert len(list((tmp_path / "onnx").iterdir())) == 2 * len(section["per_model_config"])
    for name, entry in section["per_model_config"].items():
        form = eight_bit_form(output_path(tmp_path / "onnx", "q8", name))
        assert form == (entry["weight_type"], section["per_channel"], section["reduce_range"])
        entry["op_types"] = MLP_OPS
    section["per_model_config"] = dict(sorted(section["per_model_config"].items()))
    assert (tmp_path / "quantize_config.json").read_text() == json.dumps(expected, indent=4)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_the_way_a_sample_is_saved_changes_nothing(tmp_path, sample):
    config = sample_json(sample)
    add_models(tmp_path / "in", *config.get("q8", config)["per_model_config"])
    text = sample.read_text()
    forms = [
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
        codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
        text.replace("QInt8", "qint8").replace("QUInt8", "QUINT8").encode(),
        json.dumps(config, sort_keys=True).encode(),
    ]
    for index, form in enumerate(forms):
        (tmp_path / "given").write_bytes(form)
        run("quantize", tmp_path / "in", "-o", tmp_path / str(index), "--config", tmp_path / "given")
        assert contents(tmp_path / str(index)) == contents(tmp_path / "0")


def test_a_flag_wins_over_the_config(tmp_path):
    add_models(tmp_path, "model")
    config = {"per_channel": True, "reduce_range": True, "per_model_config": {"model": {"weight_type": "QUInt8"}}}
    run("quantize", tmp_path, "--config", given(tmp_path, config), "--per_channel", "false", "--weight_type", "QInt8")
    assert eight_bit_form(output_path(tmp_path, "q8")) == ("QInt8", False, True)
    entry = {"op_types": MLP_OPS, "weight_type": "QInt8"}
    assert recorded(tmp_path) == {"per_channel": False, "reduce_range": True, "per_model_config": {"model": entry}}


def test_compat_chooses_each_models_weight_type_by_its_operators(tmp_path):
    add_models(tmp_path, "conv", case="conv_variants")
    add_models(tmp_path, "merged", case="if_outer_weights")
    run("quantize", tmp_path, "--compat", "--modes", "q8", "int8")
    config = recorded(tmp_path)
    assert config["q8"]["per_model_config"] == {
        "conv": {"op_types": ["Conv", "Reshape"], "weight_type": "QUInt8"},
        "merged": {"op_types": ["Concat", "If", "MatMul"], "weight_type": "QInt8"},
    }
    assert config["int8"]["per_model_config"]["conv"]["weight_type"] == "QInt8"


def test_op_types_is_an_inventory_and_not_a_filter(tmp_path):
    add_models(tmp_path, "model")
    models = {"model": {"op_types": ["Add", "Relu", "Conv"]}, "decoder": {}}
    warnings = run("quantize", tmp_path, "--config", given(tmp_path, {"per_model_config": models})).stderr
    assert 'also has "MatMul", and lacks "Conv"' in warnings
    assert 'missing from the input: "decoder"' in warnings
    assert len(nodes(output_path(tmp_path, "q8"), "MatMulInteger")) == 2
    assert list(recorded(tmp_path)["per_model_config"]) == ["model"]
    assert run("quantize", tmp_path, "--config", tmp_path / "quantize_config.json").stderr == ""


@pytest.mark.parametrize("block_size", [None, 128])
def test_the_options_layout_is_obeyed_and_kept(tmp_path, block_size):
    add_models(tmp_path, "model")
    config = {
        "modes": ["fp16", "q8", "q4", "bnb4"],
        "per_channel": True,
        "reduce_range": True,
        "block_size": block_size,
    }
    config |= {"is_symmetric": False, "accuracy_level": None, "quant_type": 0, "op_block_list": None}
    run("quantize", tmp_path, "--compat", "--config", given(tmp_path, config))
    assert recorded(tmp_path) == config
    assert eight_bit_form(output_path(tmp_path, "q8")) == ("QInt8", True, True)
    assert attributes(nodes(output_path(tmp_path, "q4"), "MatMulNBits")[0])["block_size"] == (block_size or 32)
    bnb4 = attributes(nodes(output_path(tmp_path, "bnb4"), "MatMulBnb4")[0])
    assert (bnb4["block_size"], bnb4["quant_type"]) == (block_size or 64, 0)


def test_entries_of_other_models_and_modes_stay_true(tmp_path):
    first, second = add_models(tmp_path / "in", "first", "second")
    out = tmp_path / "out"
    run("quantize", first, "-o", out, "--modes", "fp16", "q8", "q4", "--per_channel", "no", "--block_size", "64")
    run("quantize", second, "-o", out, "--modes", "q8", "q4", "--op_block_list", "Conv")
    config = recorded(out)
    assert config["fp16"] == {}
    assert (config["q8"]["per_channel"], config["q4"]["block_size"]) == (True, 32)
    assert config["q8"]["per_model_config"] == {
        "first": {"op_types": MLP_OPS, "per_channel": False, "weight_type": "QInt8", "op_block_list": []},
        "second": {"op_types": MLP_OPS, "weight_type": "QInt8"},
    }
    assert config["q4"]["per_model_config"] == {"first": {"block_size": 64, "op_block_list": []}}

    run("quantize", tmp_path / "in", "-o", tmp_path / "again", "--config", out / "quantize_config.json")
    written, again = contents(out), contents(tmp_path / "again")
    assert all(again[name] == data for name, data in written.items() if name.endswith(".onnx"))


@pytest.mark.parametrize("config", [{"per_channel": True}, {"modes": ["q8"]}], ids=["flat", "options"])
def test_a_layout_that_would_lose_entries_gives_way(tmp_path, config):
    add_models(tmp_path, "model")
    run("quantize", tmp_path, "--modes", "uint8")
    before = recorded(tmp_path)
    assert "nested by mode" in run("quantize", tmp_path, "--config", given(tmp_path, config)).stderr
    assert list(recorded(tmp_path)) == ["q8", "uint8"]
    assert recorded(tmp_path)["uint8"] == before["uint8"]


def test_a_flat_config_is_not_written_for_a_mode_that_was_not(tmp_path):
    add_models(tmp_path, "model")
    run("quantize", tmp_path, "--modes", "int8", "--config", given(tmp_path, {"reduce_range": True}))
    assert {mode: section["reduce_range"] for mode, section in recorded(tmp_path).items()} == {"int8": True}


def test_a_misspelt_key_stops_the_run(tmp_path):
    add_models(tmp_path, "model")
    result = run("quantize", tmp_path, "--config", given(tmp_path, {"q8": {"reduce_rnage": True}}), status=1)
    assert 'did you mean "reduce_range"' in result.stderr
    assert list(contents(tmp_path)) == ["given.json", "model.onnx"]


def test_an_unreadable_record_is_not_overwritten(tmp_path):
    add_models(tmp_path, "model")
    (tmp_path / "quantize_config.json").write_text('{"q8": ')
    before = contents(tmp_path)
    assert "mend it or remove it" in run("quantize", tmp_path, status=1).stderr
    assert contents(tmp_path) == before
