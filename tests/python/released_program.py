"""A program written for version 0.1.0 (commit f251de3). It must keep running as it is.

Usage: released_program.py MODEL FEEDS FOLDER, where FEEDS is a folder of .npz inputs.
"""

import sys
from pathlib import Path

import numpy as np
import onnxq
from onnxq import compat, reports

model, feeds, folder = map(Path, sys.argv[1:])
assert isinstance(onnxq.__version__, str)

described: reports.InspectReport = onnxq.inspect(model=model)
assert [port["name"] for port in described["inputs"]] == ["pixels", "attention_mask"]
assert {"name": "Conv", "count": 2} in described["operators"]

stats = folder / "stats.safetensors"
calibrated = onnxq.calibrate(model, stats, data=feeds, samples=4, memory="64MB", threads=1)
assert list(calibrated)[:5] == ["path", "bytes", "models", "warnings", "seconds"]
assert calibrated["models"][0]["weights"] >= 6

report: reports.QuantizeReport = onnxq.quantize(
    input=str(model),
    output=folder / "all",
    modes=(mode for mode in ("q8", "q4", "bnb4")),
    config=None,
    compat=False,
    target="ort",
    per_channel=True,
    reduce_range=0,
    weight_type="QUInt8",
    method="rtn",
    block_size=np.int64(16),
    is_symmetric="no",
    accuracy_level=0,
    quant_type="0",
    calibration=stats,
    static="minmax",
    op_block_list="Gather",
    set={"k.weight": "int8"},
    keep=["v.weight"],
    recipe=None,
    save_recipe=folder / "recipe.json",
    threads=1,
    memory=16 << 20,
    max_file_size="1GB",
    dry_run=False,
)
variants = report["models"][0]["variants"]
assert [variant["mode"] for variant in variants] == ["q8", "q4", "bnb4"]
assert all(variant["bytes"] == Path(variant["path"]).stat().st_size for variant in variants)
replayed = onnxq.quantize(bytes(model), folder / "again", recipe=folder / "recipe.json", calibration=stats, modes="q4")
assert Path(replayed["models"][0]["variants"][0]["path"]).read_bytes() == Path(variants[1]["path"]).read_bytes()
assert onnxq.quantize(model, config=report["config"], compat=True, dry_run=True)["dry_run"]

try:
    onnxq.quantize(model, modes="q5")
except onnxq.Error as error:
    assert "q5" in error.message
    assert isinstance(error.hint, str)
else:
    raise AssertionError("q5 was accepted")


class Reader(compat.CalibrationDataReader):
    def __init__(self):
        self.files = iter(sorted(feeds.iterdir()))

    def get_next(self):
        file = next(self.files, None)
        return file and dict(np.load(file))


compat.quantize_dynamic(model, folder / "dynamic.onnx", per_channel=True, weight_type=compat.QuantType.QUInt8)
compat.quantize_static(
    model,
    folder / "static.onnx",
    Reader(),
    quant_format=compat.QuantFormat.QDQ,
    activation_type=compat.QuantType.QUInt8,
    calibrate_method=compat.CalibrationMethod.MinMax,
)

written = [folder / "all", folder / "dynamic.onnx", folder / "static.onnx"]
verdict = onnxq.verify(model, written, data=feeds, html=folder / "v.html", min_cosine=0.9, samples=4, threads=1)
assert verdict["passed"]

tuned = onnxq.tune(model, folder / "tuned", min_cosine=0.99, data=feeds, target="ort", samples=8, threads=1)
assert all(Path(path).is_file() for path in [*tuned["paths"], tuned["recipe"], tuned["calibration"]])
