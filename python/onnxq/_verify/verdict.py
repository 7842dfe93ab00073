"""Whether a variant is good, fair or poor, and why.

Distances give a first grade. What changed in the task then corrects it as far as its interval allows, and so does the
accuracy on the data's labels. So with enough samples the task alone decides, and with few the worse of the two does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._measure import Metrics
from .._measure.metrics import worst
from .report import Share, TaskResult, Variant
from .wording import METRICS, accuracy_text, change_text, percent

# The limits of "good" and of "fair".
LIMITS = {
    "kl": (0.05, 0.25),
    "kl_cached": (0.05, 0.25),
    "cosine": (0.99, 0.95),
    "snr_db": (15.0, 8.0),
    "contrast_db": (6.0, 3.0),
    "spectral_db": (2.0, 4.0),
    "duration_change": (0.05, 0.15),
    "agreement": (0.99, 0.9),
}
_ACCURACY_LIMITS = (0.02, 0.05)
_GRADES = ("good", "fair", "poor")
_GOOD, _FAIR, _POOR = range(3)


class Verdict(NamedTuple):
    grade: str
    reason: str
    certain: bool


class _Range(NamedTuple):
    """The grades at the two ends of an interval, and the one that is given."""

    best: int
    given: int
    worst: int

    def at_least(self, grade: int) -> _Range:
        return _Range(*(max(own, grade) for own in self))


def verdict_of(variant: Variant) -> Verdict:
    metrics, task = variant.metrics, variant.task
    is_encoder = "kl" in metrics and not any("kl" in output for output in variant.outputs.values())
    outputs = variant.outputs
    if is_encoder:
        metrics = {"kl": metrics["kl"]}  # its output matters only through its decoder
    elif task:  # maps of attention show how the answers came about, and move far more than those do
        outputs = {name: own for name, own in outputs.items() if "attentions" not in name}
        metrics = worst(outputs)
    distance, why = _by_distance(metrics)
    if task is None or not task.total:
        silent = f"; the samples gave the {task.name} nothing to count" if task else ""
        return Verdict(_GRADES[distance], why + silent, task is None or distance == _POOR)

    grades, reasons = _by_task(task, distance)
    others = worst({name: own for name, own in outputs.items() if name not in task.outputs})
    floor, why_floor = _by_distance(({} if task.outputs else metrics) if is_encoder else others)
    if floor > _grade(task.changed.value, task.limits):
        reasons.append(why_floor)
    elif min(distance, grades.given) > _grade(task.changed.value, task.limits):
        reasons.append(why)
    grades = grades.at_least(floor)
    if grades.best != grades.worst:
        interval = f"{percent(task.changed.low)} to {percent(task.changed.high)}"
        reasons.append(f"too few samples to tell: the true share may be {interval}")
    return Verdict(_GRADES[grades.given], "; ".join(reasons), grades.best == grades.worst)


def _by_task(task: TaskResult, distance: int) -> tuple[_Range, list[str]]:
    grades = _corrected(distance, task.changed, task.limits)
    reasons = [change_text(task)]
    if changed := _grade(task.changed.value, task.limits):
        reasons[0] += f", more than the {task.limits[changed - 1]:.0%} of {_GRADES[changed - 1]}"
    if task.accuracy:
        reasons.append(accuracy_text(task.accuracy))
        by_labels = _corrected(grades.given, task.accuracy.loss, _ACCURACY_LIMITS)
        if by_labels.best == by_labels.worst:
            grades = by_labels
        else:  # one unlucky sample of a few must not make it poor
            grades = grades.at_least(by_labels.best)
            given = max(grades.given, min(by_labels.given, _FAIR))
            grades = _Range(grades.best, given, max(grades.worst, given))
    return grades, reasons


def _corrected(earlier: int, share: Share, limits: Sequence[float]) -> _Range:
    best, seen, worst_case = (_grade(value, limits) for value in (share.low, share.value, share.high))
    # What is poor by one measure is not good by any: other samples, or a use of the scores, would show it.
    floor = _FAIR if earlier == _POOR else _GOOD
    return _Range(best, min(max(earlier, seen), worst_case), worst_case).at_least(floor)


def _by_distance(metrics: Metrics) -> tuple[int, str]:
    """The grade of the worst measure, and that measure in words."""
    ignored = {"snr_db"} if "spectral_db" in metrics else set()  # a shift in phase ruins it and cannot be heard
    grades = {name: _grade(metrics[name], LIMITS[name]) for name in LIMITS if name in metrics.keys() - ignored}
    if not grades:
        return _GOOD, ""
    name = max(grades, key=grades.__getitem__)
    (title, shown), grade, (good, fair) = METRICS[name], grades[name], LIMITS[name]
    side = "within" if grade == _GOOD else "above" if good < fair else "below"
    limit = max(grade - 1, _GOOD)
    return grade, f"{title} is {shown(metrics[name])}, {side} the {shown(LIMITS[name][limit])} of {_GRADES[limit]}"


def _grade(value: float, limits: Sequence[float]) -> int:
    good, fair = limits
    return sum(value > limit if good < fair else value < limit for limit in limits)
