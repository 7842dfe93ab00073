"""Intervals, and how a verdict weighs distances, changes and accuracy."""

import numpy as np
import pytest
from onnxq._verify import intervals
from onnxq._verify.intervals import Tally
from onnxq._verify.recommend import recommend
from onnxq._verify.report import Accuracy, Model, Report, TaskResult, Variant
from onnxq._verify.verdict import verdict_of


def trials(wrong, total):
    return [Tally(index < wrong, 1) for index in range(total)]


@pytest.mark.parametrize(("wrong", "total", "ends"), [(0, 20, (0, 0.1611)), (81, 263, (0.2553, 0.3662))])
def test_single_trials_get_wilsons_interval(wrong, total, ends):
    found = intervals.share(trials(wrong, total))
    assert (found.low, found.high) == pytest.approx(ends, abs=1e-4)


def test_errors_that_come_together_count_as_fewer_trials():
    even, bunched = intervals.share([Tally(1, 10)] * 10), intervals.share([Tally(10, 10), *[Tally(0, 10)] * 9])
    assert even.value == bunched.value
    assert even.high < 0.2 < 0.35 < bunched.high


def test_one_long_sample_proves_little():
    assert intervals.share([Tally(0, 5000)]).high > 0.25


def test_more_errors_than_words_stay_inside_their_interval():
    found = intervals.share([Tally(30, 10)])
    assert found.low <= found.value == 3 <= found.high


def test_interval_of_a_paired_difference_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        before = rng.random(60) < 0.2
        after = before | (rng.random(60) < 0.05)
        found = intervals.increase(*([Tally(int(one), 1) for one in side] for side in (before, after)))
        covered += found.low <= 0.04 <= found.high
        assert found.high - found.low < 0.3
    assert covered >= 0.93 * 400


def judged(kl, flips, total, mistakes=None):
    accuracy = None
    if mistakes:
        before, after = (trials(count, total) for count in mistakes)
        accuracy = Accuracy(
            "accuracy", *map(intervals.share, (before, after)), intervals.increase(before, after), total
        )
    task = TaskResult(
        "", "", intervals.share(trials(flips, total)), flips, total, total, [0.05, 0.15], ["logits"], accuracy
    )
    verdict = verdict_of(Variant("q4", "q4", "", metrics={"kl": kl}, outputs={"logits": {"kl": kl}}, task=task))
    return verdict.grade + "?" * (not verdict.certain)


@pytest.mark.parametrize(
    ("kl", "flips", "total", "mistakes", "verdict"),
    [
        (0.001, 0, 16, None, "good?"),
        (0.001, 0, 100, None, "good"),
        (0.001, 1, 16, None, "fair?"),
        (0.001, 8, 16, None, "poor"),
        (0.1, 0, 16, None, "fair?"),
        (0.1, 0, 100, None, "good"),
        (1.0, 0, 16, None, "poor?"),
        (1.0, 0, 1000, None, "fair"),
        (0.001, 1, 16, (0, 1), "fair?"),
        (0.1, 100, 1000, (200, 200), "good"),  # labels flip, but as often for the better
        (0.1, 900, 1000, (500, 500), "fair"),  # labels that neither model can tell do not excuse it
        (0.001, 400, 10000, (100, 500), "fair"),
        (0.001, 100, 1000, (100, 200), "poor"),
    ],
)
def test_verdict(kl, flips, total, mistakes, verdict):
    assert judged(kl, flips, total, mistakes) == verdict


@pytest.mark.parametrize(("other", "grade"), [("cross_attentions.0", "good"), ("last_hidden_state", "poor")])
def test_maps_of_attention_do_not_overrule_the_task(other, grade):
    task = TaskResult("", "", intervals.share(trials(0, 16)), 0, 16, 16, [0.05, 0.15], ["logits"])
    outputs = {"logits": {"kl": 0.01}, other: {"cosine": 0.9}}
    variant = Variant("q4", "q4", "", metrics={"kl": 0.01, "cosine": 0.9}, outputs=outputs, task=task)
    assert verdict_of(variant).grade == grade


def test_halves_that_fail_together_are_not_both_recommended():
    def model(name, **verdicts):
        variants = [Variant(one, one, "", int(one[1:]), verdict=verdict) for one, verdict in verdicts.items()]
        return Model(name, "", Variant("fp32", "fp32", "", 32), variants)

    halves = [model("encoder", q8="good", q4="good"), model("decoder", q8="good", q4="good")]
    report = Report(models=halves, chains=[model("encoder + decoder", q8="good", q4="poor")])
    recommend(report, lambda variant: variant.verdict == "good")
    assert report.dtype == {"encoder": "q8", "decoder": "q4"}
    assert "q4 in both halves is poor" in halves[0].reason
