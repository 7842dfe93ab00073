"""How long a model takes."""

from __future__ import annotations

from .._measure.apart.sessions import ApartSession
from .._measure.inputs import Sample

_MOST_RUNS = 5


def best_time(session: ApartSession, sample: Sample, budget: float) -> float:
    """The best of several runs: as many as start within ``budget`` seconds, but at least two, as the first is cold."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < _MOST_RUNS and sum(times) < budget):
        before = session.busy_seconds
        sample.play(session)
        times.append(session.busy_seconds - before)
    return min(times)
