"""Finds the rung of the ladder that meets a budget. Estimates only guide it: what it returns was measured."""

from __future__ import annotations

import bisect
from collections.abc import Callable
from dataclasses import dataclass

from .._terminal import size_text
from ..errors import Error
from .allocation import Choice, Ladder

_MOST_TRIALS = 6
_NEAR_ENOUGH = 0.9  # of an error budget


@dataclass(frozen=True)
class Trial:
    choice: Choice
    size: int
    error: float


def within_size(ladder: Ladder, size_of: Callable[[Choice], int], limit: int) -> Choice:
    if (least := size_of(ladder.choice(0))) > limit:
        raise Error(
            f"no choice of schemes fits in {size_text(limit)}: the smallest takes {size_text(least)}",
            f"the nearest possible budget is --max-size {least}; few models are of use at that size",
        )
    rung = bisect.bisect_right(range(ladder.top + 1), limit, lo=1, key=lambda rung: size_of(ladder.choice(rung))) - 1
    spare = limit - size_of(ladder.choice(rung))
    for share in (1, 0.9, 0.5):
        if size_of(filled := ladder.choice(rung, spare * share)) <= limit:
            return filled
    return ladder.choice(rung)


def within_error(ladder: Ladder, measure: Callable[[Choice], Trial], limit: float) -> list[Trial]:
    """The trials that were made. If none is within the limit, the last is the most exact choice."""
    trials: list[Trial] = []
    failing, passing, correction = -1, ladder.top + 1, 1.0
    while failing + 1 < passing and len(trials) < _MOST_TRIALS:
        aim = limit * (1 + _NEAR_ENOUGH) / 2
        rung = next(
            (rung for rung in range(failing + 1, passing) if ladder.errors[rung] * correction <= aim), passing - 1
        )
        if passing > ladder.top and len(trials) == _MOST_TRIALS - 1:
            rung = ladder.top
        trials.append(measure(ladder.choice(rung)))
        if trials[-1].error > limit:
            failing = rung
        elif trials[-1].error >= limit * _NEAR_ENOUGH:
            break
        else:
            passing = rung
        if ladder.errors[rung] > 0:
            correction = trials[-1].error / ladder.errors[rung]
    return trials
