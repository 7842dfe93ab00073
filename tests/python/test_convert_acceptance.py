"""The acceptance run's judges must be able to fail."""

import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).parents[1] / "acceptance"))
from compare import compare


@pytest.mark.parametrize("spread", [0.1, 3.0], ids=["flat", "peaked"])
@pytest.mark.parametrize("name", ["logits", "encoder", "audio", "scores"])
def test_slight_noise_passes_and_wrong_outputs_fail(name, spread):
    random = np.random.default_rng(0)
    want, other = spread * random.standard_normal((2, 500) if name == "scores" else (2, 4, 1, 500))

    def passes(got):
        return compare({name: want}, {name: got}, "q4")[1]

    assert passes(want + 0.01 * other)
    assert not passes(other)
    assert not passes(want[..., 1:])
    assert not passes(np.where(other > spread, np.nan, want))
