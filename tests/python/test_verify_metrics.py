"""The measures, against values worked out by hand."""

import math

import numpy as np
import pytest
from onnxq._measure import metrics
from onnxq._measure.inputs import Sample, standins
from onnxq._measure.sound import spectral_distance


def measure(name, expected, actual, sample=None):
    expected, actual = {name: np.array(expected)}, {name: np.array(actual)}
    return metrics.compare(metrics.output_kinds(expected, False), [sample or Sample({})], [expected], [actual])[name]


def test_logits():
    expected = np.log([[[0.6, 0.4], [0.9, 0.1], [0.3, 0.7]]])
    actual = np.log([[[0.25, 0.75], [0.9, 0.1], [0.3, 0.7]]]) + 5  # a shift changes no probability
    measured = measure("logits", expected, actual, Sample({}, np.array([[0, 1, 0]]), cached_steps=1))
    first = 0.6 * math.log(0.6 / 0.25) + 0.4 * math.log(0.4 / 0.75)
    assert measured == pytest.approx(
        {"kl": first / 3, "kl_cached": 0, "top1": 2 / 3, "perplexity": (0.75 * 0.9) ** -0.5}
    )


@pytest.mark.parametrize("stand_in", [-np.inf, -65504.0])
def test_ruled_out_classes_cost_nothing(stand_in):
    assert measure("logits", [[1.0, 2.0, -np.inf]], [[1.0, 2.0, stand_in]])["kl"] == 0


def test_class_that_is_no_longer_ruled_out_costs_its_probability():
    assert measure("logits", [[0.0, -np.inf]], [[0.0, 0.0]])["kl"] == pytest.approx(math.log(2))


def test_embeddings():
    measured = measure("hidden", [[1.0, 0.0], [0.0, 0.0], [0.0, 3.0]], [[1.0, 1.0], [0.0, 0.0], [0.0, 3.0]])
    assert measured == pytest.approx({"cosine": (0.5**0.5 + 2) / 3, "snr_db": 10})


def test_single_logit_is_a_score_because_its_softmax_is_always_one():
    assert measure("logits", [[2.0]], [[2.2]]) == pytest.approx({"snr_db": 20})


def test_labels():
    assert measure("ids", [1, 2, 3, 4], [1, 2, 3, 5]) == {"agreement": 0.75}


def test_other_shape_is_refused():
    with pytest.raises(metrics.MismatchError, match=r"shape \[1, 3\], not \[1, 2\]"):
        measure("hidden", [[1.0, 2.0]], [[1.0, 2.0, 3.0]])


def test_worst_output_speaks_for_a_model():
    outputs = {"a": {"kl": 0.1, "cosine": 0.9}, "b": {"kl": 0.2, "cosine": 0.95}}
    assert metrics.worst(outputs) == {"kl": 0.2, "cosine": 0.9}


def test_spectral_distance_of_a_gain_is_that_gain():
    noise = np.random.default_rng(0).standard_normal(24000)
    assert spectral_distance(noise, noise) == 0
    assert spectral_distance(noise, noise * 10 ** (1 / 20)) == pytest.approx(1)


def test_spectral_distance_forgives_a_pause_but_not_noise_or_other_words():
    speech, other = (clip.wave for clip in standins.clips())
    delayed = np.concatenate([np.zeros(3000), speech])
    noisy = speech + np.random.default_rng(0).normal(0, 0.02, len(speech))
    assert spectral_distance(speech, delayed) < 2 < 4 < spectral_distance(speech, noisy)
    assert spectral_distance(speech, other) > 4
    assert measure("waveform", speech, delayed).keys() == {"spectral_db", "duration_change"}
