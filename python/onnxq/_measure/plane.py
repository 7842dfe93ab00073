"""A chart of size against error, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .._terminal import size_text
from .html import escape

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 300, 66, 12, 14, 40
_LINE = 13  # the height of a label


@dataclass(frozen=True)
class Mark:
    label: str
    style: str
    size: int
    error: float


class Plane:
    """Sizes from zero to ``widest`` across, and the powers of ten that span the positive ``errors`` upwards."""

    def __init__(self, widest: float, errors: Sequence[float]) -> None:
        self._widest = widest
        self._low, self._high = math.floor(math.log10(min(errors)) - 0.1), math.ceil(math.log10(max(errors)) + 0.1)

    def x(self, size: float) -> float:
        return LEFT + size / self._widest * (WIDTH - LEFT - RIGHT)

    def y(self, error: float) -> float:
        return TOP + (self._high - math.log10(error)) / (self._high - self._low) * (HEIGHT - TOP - BOTTOM)

    def chart(self, title: str, shapes: Sequence[str], marks: Sequence[Mark]) -> str:
        return svg(HEIGHT, "size against error", [*self._axes(title), *shapes, *self._marks(marks)])

    def _axes(self, title: str) -> Iterator[str]:
        base, right = HEIGHT - BOTTOM, WIDTH - RIGHT
        for power in range(self._low, self._high + 1, math.ceil((self._high - self._low) / 8)):
            level = self.y(10.0**power)
            yield f'<path class="grid" d="M{LEFT} {level:.1f}H{right}"/>'
            yield svg_text(LEFT - 6, level + 4, f"{10.0**power:g}", "end")
        for quarter in range(5):
            size = self._widest * quarter / 4
            yield f'<path class="grid" d="M{self.x(size):.1f} {TOP}V{base}"/>'
            yield svg_text(self.x(size), base + 16, size_text(size), "end" if quarter == 4 else "middle")
        yield svg_text((LEFT + right) / 2, HEIGHT - 4, "size", "middle")
        yield f'<g transform="rotate(-90)">{svg_text(-(TOP + base) / 2, 11, title, "middle")}</g>'

    def _marks(self, marks: Sequence[Mark]) -> Iterator[str]:
        labels: list[tuple[float, float]] = []
        for mark in sorted(marks, key=lambda mark: -mark.error):
            across, down = self.x(mark.size), self.y(mark.error)
            level = max([down + 4, *(taken + _LINE for beside, taken in labels if abs(beside - across) < 60)])
            labels.append((across, level))
            side = -1 if across > WIDTH * 0.8 else 1
            yield (
                f'<path class="lead" d="M{across:.1f} {down:.1f}L{across + 12 * side:.1f} {level - 4:.1f}"/>'
                f'<circle class="{mark.style}" cx="{across:.1f}" cy="{down:.1f}" r="5">'
                f"<title>{escape(mark.label)}: {size_text(mark.size)}, {mark.error:.3g}</title></circle>"
                + svg_text(across + 14 * side, level, mark.label, "start" if side > 0 else "end", "label")
            )


def svg_text(x: float, y: float, text: str, anchor: str, style: str = "axis") -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def svg(height: int, label: str, parts: list[str]) -> str:
    return f'<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{label}">{"".join(parts)}</svg>'
