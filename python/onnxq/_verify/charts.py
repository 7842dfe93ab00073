"""The page's charts, as inline SVG and HTML. Every name from a model passes through ``escape``."""

from __future__ import annotations

import html
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .judge import LIMITS
from .report import Model, Variant
from .table import layer_name, printable, size_text

STORAGE_CLASSES = {"float32": "f32", "float16": "f16", "8-bit or packed": "int", "graph and other": "rest"}
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 300, 66, 12, 14, 40
_LINE = 13  # the height of a label


def escape(text: str) -> str:
    return html.escape(printable(text))


def _error(name: str, value: float) -> float:
    """A measure as a positive number that grows with the error."""
    error = 10 ** (-value / 20) if name == "snr_db" else 1 - value if name in ("cosine", "agreement") else value
    return max(error, 1e-9)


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
        return _LEFT + size / self._widest * (_WIDTH - _LEFT - _RIGHT)

    def y(self, error: float) -> float:
        return _TOP + (self._high - math.log10(error)) / (self._high - self._low) * (_HEIGHT - _TOP - _BOTTOM)

    def chart(self, title: str, shapes: Sequence[str], marks: Sequence[Mark]) -> str:
        return _svg(_HEIGHT, "size against error", [*self._axes(title), *shapes, *self._marks(marks)])

    def _axes(self, title: str) -> Iterator[str]:
        base, right = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT
        for power in range(self._low, self._high + 1, math.ceil((self._high - self._low) / 8)):
            level = self.y(10.0**power)
            yield f'<path class="grid" d="M{_LEFT} {level:.1f}H{right}"/>'
            yield _text(_LEFT - 6, level + 4, f"{10.0**power:g}", "end")
        for quarter in range(5):
            size = self._widest * quarter / 4
            yield f'<path class="grid" d="M{self.x(size):.1f} {_TOP}V{base}"/>'
            yield _text(self.x(size), base + 16, size_text(size), "end" if quarter == 4 else "middle")
        yield _text((_LEFT + right) / 2, _HEIGHT - 4, "size", "middle")
        yield f'<g transform="rotate(-90)">{_text(-(_TOP + base) / 2, 11, title, "middle")}</g>'

    def _marks(self, marks: Sequence[Mark]) -> Iterator[str]:
        labels: list[tuple[float, float]] = []
        for mark in sorted(marks, key=lambda mark: -mark.error):
            across, down = self.x(mark.size), self.y(mark.error)
            level = max([down + 4, *(taken + _LINE for beside, taken in labels if abs(beside - across) < 60)])
            labels.append((across, level))
            side = -1 if across > _WIDTH * 0.8 else 1
            yield (
                f'<path class="lead" d="M{across:.1f} {down:.1f}L{across + 12 * side:.1f} {level - 4:.1f}"/>'
                f'<circle class="{mark.style}" cx="{across:.1f}" cy="{down:.1f}" r="5">'
                f"<title>{escape(mark.label)}: {size_text(mark.size)}, {mark.error:.3g}</title></circle>"
                + _text(across + 14 * side, level, mark.label, "start" if side > 0 else "end", "label")
            )


def size_against_error(model: Model) -> str:
    titles = {
        "kl": "KL divergence",
        "spectral_db": "spectral distance (dB)",
        "cosine": "1 - cosine",
        "snr_db": "relative error",
        "agreement": "share of labels that differ",
    }
    name = next((name for name in titles if any(name in one.metrics for one in model.variants)), None)
    if name is None:
        return "<p>No variant ran.</p>"
    points = [(one, _error(name, one.metrics[name])) for one in model.variants if name in one.metrics]
    good = _error(name, LIMITS[name][0])
    plane = Plane(max(model.reference.size, *(one.size for one, _ in points)), [good, *(error for _, error in points)])
    base, right, level = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT, plane.y(good)
    zone = f'<rect class="zone" x="{_LEFT}" y="{level:.1f}" width="{right - _LEFT}" height="{base - level:.1f}"/>'
    marks = [Mark(variant.label, variant.verdict, variant.size, error) for variant, error in points]
    return plane.chart(titles[name], [zone, _text(right - 6, level + 14, "good", "end")], marks)


def error_by_layer(variant: Variant) -> str:
    """Two rows of bars over the layers, from the model's input to its output."""
    step = (_WIDTH - 8) / len(variant.layers)
    parts = []
    series: dict[str, list[float | None]] = {
        "share of the output's error": [layer.share for layer in variant.layers],
        "error of its own output": [layer.error for layer in variant.layers],
    }
    for row, (title, values) in enumerate(series.items()):
        base, tallest = 72 + 76 * row, max((value for value in values if value), default=1)
        parts += [
            _text(4, base - 58, f"{title}, up to {tallest:.1%}", "start"),
            f'<path class="grid" d="M4 {base}H516"/>',
        ]
        for index, (layer, value) in enumerate(zip(variant.layers, values, strict=True)):
            if value is not None:
                height = max(value / tallest * 52, 0.5)
                parts.append(
                    f'<rect class="{"suspect" if layer.suspect else "bar"}" x="{4 + index * step:.2f}" '
                    f'y="{base - height:.1f}" width="{step * 0.85:.2f}" height="{height:.1f}">'
                    f"<title>{escape(layer_name(layer))}: {value:.1%}</title></rect>"
                )
    parts += [_text(4, 163, "first layer", "start"), _text(516, 163, "last layer", "end")]
    return _svg(168, "error by layer", parts)


def bytes_by_type(model: Model) -> str:
    variants = [model.reference, *model.variants]
    widest = max(variant.size for variant in variants)
    rows = []
    for variant in variants:
        pieces = "".join(
            f'<i class="{style}" style="width:{size / widest:.3%}" title="{kind}: {size_text(size)}"></i>'
            for kind, style in STORAGE_CLASSES.items()
            if (size := variant.storage.by_type.get(kind))
        )
        rows.append(
            f'<span>{escape(variant.label)}</span><div class="stack">{pieces}</div><b>{size_text(variant.size)}</b>'
        )
    legend = "".join(f'<span><i class="{style}"></i>{kind}</span>' for kind, style in STORAGE_CLASSES.items())
    return f'<div class="bytes">{"".join(rows)}</div><p class="legend">{legend}</p>'


def _text(x: float, y: float, text: str, anchor: str, style: str = "axis") -> str:
    return f'<text class="{style}" x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(height: int, label: str, parts: list[str]) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{label}">{"".join(parts)}</svg>'
