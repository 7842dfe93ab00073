"""The page's charts, as inline SVG and HTML. Every name from a model passes through ``escape``."""

from __future__ import annotations

from .._measure.html import escape
from .._measure.plane import BOTTOM, HEIGHT, LEFT, RIGHT, WIDTH, Mark, Plane, svg, svg_text
from .._terminal import size_text
from .report import Model, Variant
from .table import layer_name
from .verdict import LIMITS

STORAGE_CLASSES = {"float32": "f32", "float16": "f16", "8-bit or packed": "int", "graph and other": "rest"}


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
    plane = Plane(max(model.reference.size, *(one.size for one, _ in points)), [good, *(error for _, error in points)])
    base, right, level = HEIGHT - BOTTOM, WIDTH - RIGHT, plane.y(good)
    zone = f'<rect class="zone" x="{LEFT}" y="{level:.1f}" width="{right - LEFT}" height="{base - level:.1f}"/>'
    marks = [Mark(variant.label, variant.verdict, variant.size, error) for variant, error in points]
    return plane.chart(titles[name], [zone, svg_text(right - 6, level + 14, "good", "end")], marks)


def error_by_layer(variant: Variant) -> str:
    """Two rows of bars over the layers, from the model's input to its output."""
    step = (WIDTH - 8) / len(variant.layers)
    parts = []
    series: dict[str, list[float | None]] = {
        "share of the output's error": [layer.share for layer in variant.layers],
        "error of its own output": [layer.error for layer in variant.layers],
    }
    for row, (title, values) in enumerate(series.items()):
        base, tallest = 72 + 76 * row, max((value for value in values if value), default=1)
        parts += [
            svg_text(4, base - 58, f"{title}, up to {tallest:.1%}", "start"),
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
    parts += [svg_text(4, 163, "first layer", "start"), svg_text(516, 163, "last layer", "end")]
    return svg(168, "error by layer", parts)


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
