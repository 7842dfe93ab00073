"""The page's charts, as inline SVG and HTML. Every name from a model passes through ``escape``."""

from __future__ import annotations

import html
import math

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
    low = math.floor(math.log10(min(good, *(error for _, error in points))) - 0.1)
    high = math.ceil(math.log10(max(good, *(error for _, error in points))) + 0.1)
    widest = max(model.reference.size, *(one.size for one, _ in points))

    def x(size: float) -> float:
        return _LEFT + size / widest * (_WIDTH - _LEFT - _RIGHT)

    def y(error: float) -> float:
        return _TOP + (high - math.log10(error)) / (high - low) * (_HEIGHT - _TOP - _BOTTOM)

    base, right = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT
    parts = [
        f'<rect class="zone" x="{_LEFT}" y="{y(good):.1f}" width="{right - _LEFT}" height="{base - y(good):.1f}"/>'
    ]
    for power in range(low, high + 1, math.ceil((high - low) / 8)):
        level = y(10.0**power)
        parts.append(f'<path class="grid" d="M{_LEFT} {level:.1f}H{right}"/>')
        parts.append(_text(_LEFT - 6, level + 4, f"{10.0**power:g}", "end"))
    for quarter in range(5):
        size = widest * quarter / 4
        parts.append(f'<path class="grid" d="M{x(size):.1f} {_TOP}V{base}"/>')
        parts.append(_text(x(size), base + 16, size_text(size), "end" if quarter == 4 else "middle"))
    parts.append(_text((_LEFT + right) / 2, _HEIGHT - 4, "size", "middle"))
    parts.append(f'<g transform="rotate(-90)">{_text(-(_TOP + base) / 2, 11, titles[name], "middle")}</g>')
    parts.append(_text(right - 6, y(good) + 14, "good", "end"))

    labels: list[tuple[float, float]] = []
    for variant, error in sorted(points, key=lambda point: -point[1]):
        across, down = x(variant.size), y(error)
        level = max([down + 4, *(taken + _LINE for beside, taken in labels if abs(beside - across) < 60)])
        labels.append((across, level))
        side = -1 if across > _WIDTH * 0.8 else 1
        parts.append(
            f'<path class="lead" d="M{across:.1f} {down:.1f}L{across + 12 * side:.1f} {level - 4:.1f}"/>'
            f'<circle class="{variant.verdict}" cx="{across:.1f}" cy="{down:.1f}" r="5">'
            f"<title>{escape(variant.label)}: {size_text(variant.size)}, {error:.3g}</title></circle>"
            + _text(across + 14 * side, level, variant.label, "start" if side > 0 else "end", "label")
        )
    return _svg(_HEIGHT, "size against error", parts)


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
