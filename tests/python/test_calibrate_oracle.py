"""`calibrate` beside the oldest onnxruntime that the package takes."""

import harness
import numpy as np
import onnxq
from package_models import two_layers


def test_an_empty_value_can_be_observed(tmp_path):
    for name, rows in (("empty", 0), ("full", 4)):
        np.savez(tmp_path / f"{name}.npz", x=np.ones((rows, 64), np.float32))
    report = onnxq.calibrate(harness.save(two_layers(), tmp_path / "in"), tmp_path / "stats", data=tmp_path)
    assert report["models"][0]["weights"] == 2
