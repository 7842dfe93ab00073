"""Spends bytes where they remove the most error. Errors of separate weights are taken to add up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

Key = tuple[str, str]  # the names of a model and of one of its weights
Choice = dict[Key, str]  # the scheme of each weight


@dataclass(frozen=True)
class Option:
    scheme: str
    size: float
    error: float


@dataclass(frozen=True)
class _Upgrade:
    key: Key
    before: Option
    after: Option

    @property
    def cost(self) -> float:
        return self.after.size - self.before.size

    @property
    def gain(self) -> float:
        return self.before.error - self.after.error


class Ladder:
    """The choices from the smallest to the most exact. Each rung upgrades the weight that gains most for each byte."""

    def __init__(self, options: Mapping[Key, Sequence[Option]]) -> None:
        hulls = {key: _lower_hull(own) for key, own in options.items()}
        self._first = {key: hull[0] for key, hull in hulls.items()}
        upgrades = [_Upgrade(key, *pair) for key, hull in hulls.items() for pair in pairwise(hull)]
        self._upgrades = sorted(upgrades, key=lambda upgrade: -upgrade.gain / upgrade.cost)
        self.sizes = [sum(option.size for option in self._first.values())]
        self.errors = [sum(hull[-1].error for hull in hulls.values())]
        for upgrade, later in zip(self._upgrades, reversed(self._upgrades), strict=True):
            self.sizes.append(self.sizes[-1] + upgrade.cost)
            self.errors.append(self.errors[-1] + later.gain)
        self.errors.reverse()  # summed from the small end, where rounding would otherwise swamp them

    @property
    def top(self) -> int:
        return len(self._upgrades)

    def choice(self, rung: int, spare_bytes: float = 0) -> Choice:
        """``spare_bytes`` go to those later upgrades that they still pay for."""
        chosen = self._first | {upgrade.key: upgrade.after for upgrade in self._upgrades[:rung]}
        for upgrade in self._upgrades[rung:]:
            if chosen[upgrade.key] == upgrade.before and upgrade.cost <= spare_bytes:
                chosen[upgrade.key] = upgrade.after
                spare_bytes -= upgrade.cost
        return {key: option.scheme for key, option in chosen.items()}


def _lower_hull(options: Iterable[Option]) -> list[Option]:
    """Without the options that a mix of a smaller and a larger one would beat."""
    hull: list[Option] = []
    for option in sorted(options, key=lambda option: (option.size, option.error)):
        if hull and option.error >= hull[-1].error:
            continue
        while len(hull) > 1 and _rate(hull[-2], hull[-1]) <= _rate(hull[-1], option):
            hull.pop()
        hull.append(option)
    return hull


def _rate(smaller: Option, larger: Option) -> float:
    return (smaller.error - larger.error) / (larger.size - smaller.size)
