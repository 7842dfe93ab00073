"""verify on what onnxq itself writes: the two must agree on the names of layers."""

import math
import os
import subprocess
from pathlib import Path

import onnx
import pytest
import verify_models as models
from onnxq._verify import verify

BINARY = os.environ.get("ONNXQ_BINARY") or Path(__file__).parents[2] / "build" / "onnxq"
LAYERS = {"positions", "embed", "key", "value", "query", "up", "down", "lm_head"}


@pytest.fixture(params=["q8", "q4", "bnb4", "fp16", "q4f16"])
def folder(request, tmp_path):
    models.write_tokenizer(tmp_path)
    path = models.save(models.decoder(), tmp_path / "model.onnx")
    subprocess.run([BINARY, "quantize", path, "--modes", request.param], check=True, capture_output=True)
    return tmp_path


def test_damaged_layer_is_named_in_a_merged_decoder(folder):
    (sound,) = verify(folder, threads=1)["models"][0]["variants"]
    assert sound["verdict"] in ("good", "fair")

    model = onnx.load(sound["path"])
    parts = [tensor for tensor in model.graph.initializer if tensor.name.startswith("lm_head.weight")]
    codes = max(parts, key=lambda tensor: math.prod(tensor.dims))
    assert codes.data_type != onnx.TensorProto.FLOAT
    models.save(models.changed(model, lambda stored: stored[::-1], codes.name), Path(sound["path"]))

    (broken,) = verify(folder, threads=1)["models"][0]["variants"]
    assert {layer["name"] for layer in broken["layers"]} == LAYERS
    assert [layer["name"] for layer in broken["layers"] if layer["suspect"]] == ["lm_head"]
