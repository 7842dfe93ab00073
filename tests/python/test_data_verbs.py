"""Each verb that runs a model reads tables, takes --column, and passes the reader's notes on."""

import json

import numpy as np
import onnxq
import pytest
import verify_models as models
from onnxq import cli

RNG = np.random.default_rng(0)
ROWS = [[" ".join(RNG.choice(models.WORDS, 20)) for _ in range(2)] for _ in range(6)]
VERBS = {
    "calibrate": (["-o", "out/stats.safetensors"], "out/stats.safetensors"),
    "quantize": (["-o", "out", "--modes", "q4", "--calibrate"], "out/model_q4.onnx"),
    "tune": (["-o", "out", "--max-size", "1MB"], "out/calibration.safetensors"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    models.save(models.text_encoder(), tmp_path / "model.onnx")
    models.write_tokenizer(tmp_path)
    (tmp_path / "clean.txt").write_text("".join(f"{second}\n" for _, second in ROWS))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/both.csv").write_text("".join(f"{a};{b}\r" for a, b in [["Ask", "Tell"], *ROWS]), "utf-8-sig")
    (tmp_path / "data/notes.docx").touch()


@pytest.mark.parametrize("verb", VERBS)
def test_a_table_gives_the_clean_files_result(tmp_path, capfd, verb):
    flags, written = VERBS[verb]
    command = [verb, "model.onnx", *flags, "--threads", "1", "--json"]
    assert cli.main([*command, "--data", "clean.txt"]) == 0
    expected = (tmp_path / written).read_bytes()
    (tmp_path / written).unlink()
    assert cli.main([*command, "--data", "data"]) == 1
    assert "--column" in capfd.readouterr().err
    assert cli.main([*command, "--data", "data", "--column", "tell"]) == 0
    assert any("notes.docx" in text for text in json.loads(capfd.readouterr().out)["warnings"])
    assert (tmp_path / written).read_bytes() == expected
    assert cli.main([*command, "--column", "tell"]) == 2


def test_python_takes_a_column_too(tmp_path):
    report = onnxq.calibrate("model.onnx", "stats.safetensors", data="data", column=["ask"])
    assert report["models"][0]["data"] == "6 samples of your text"
    onnxq.quantize("model.onnx", "small.onnx", modes="q4", calibrate=True, data="data", column="tell")
    assert (tmp_path / "small.onnx").is_file()
    with pytest.raises(onnxq.Error, match="only for calibrate=True"):
        onnxq.quantize("model.onnx", column="tell")


def test_a_prefix_of_calibration_still_means_it(capfd):
    assert cli.main(["tune", "model.onnx", "-o", "out", "--max-size", "1MB", "--c", "absent.safetensors"]) == 1
    assert "absent.safetensors" in capfd.readouterr().err
