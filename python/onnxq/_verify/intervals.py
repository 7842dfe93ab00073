"""95% intervals for shares of things, such as words, that come several to a sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .report import Share

_Z = 1.96
# The words of one sentence go wrong together, so a few long samples must not pass for many trials.
_MOST_TRIALS_PER_SAMPLE = 10


class Tally(NamedTuple):
    """Of one sample's ``total`` things, ``wrong`` are wrong. Inserted words can make that more than all."""

    wrong: float
    total: float


def share(tallies: Sequence[Tally]) -> Share:
    """Wilson's interval, for as many trials as the spread between the samples leaves."""
    value, residuals = _ratio(tallies)
    trials, rate = _trials(tallies), min(value, 1)
    if not trials:
        return Share(value, 0, 1)
    if (variance := sum(residual**2 for residual in residuals)) > 1e-18 and 0 < rate < 1:
        trials = min(trials, rate * (1 - rate) / variance)
    centre = (rate + _Z**2 / (2 * trials)) / (1 + _Z**2 / trials)
    half = _Z * math.sqrt(rate * (1 - rate) / trials + _Z**2 / (4 * trials**2)) / (1 + _Z**2 / trials)
    return Share(value, min(max(centre - half, 0), value), max(min(centre + half, 1), value))


def increase(before: Sequence[Tally], after: Sequence[Tally]) -> Share:
    """The difference of two shares on the same samples.

    As in Bonett and Price's interval, one change each way is added, so that no change in few samples proves little.
    """
    (first, first_residuals), (second, second_residuals) = _ratio(before), _ratio(after)
    variance = sum((a - b) ** 2 for a, b in zip(first_residuals, second_residuals, strict=True))
    half = _Z * math.sqrt(variance + 2 / (min(_trials(before), _trials(after)) + 2) ** 2)
    value = second - first
    return Share(value, min(max(value - half, -1), value), max(min(value + half, 1), value))


def complement(errors: Share) -> Share:
    return Share(1 - errors.value, 1 - errors.high, 1 - errors.low)


def _ratio(tallies: Sequence[Tally]) -> tuple[float, list[float]]:
    """The share, and what each sample adds to its error."""
    total = sum(tally.total for tally in tallies) or 1
    value = sum(tally.wrong for tally in tallies) / total
    return value, [(tally.wrong - value * tally.total) / total for tally in tallies]


def _trials(tallies: Sequence[Tally]) -> float:
    return sum(min(tally.total, _MOST_TRIALS_PER_SAMPLE) for tally in tallies)
