"""A report as text, and the wording that the terminal and the page share."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

from .._terminal import printable, size_text
from .report import Layer, Model, Report, Variant

_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "kl": ("KL", "{:.3g}".format),
    "kl_cached": ("KL cached", "{:.3g}".format),
    "top1": ("top-1", "{:.1%}".format),
    "perplexity": ("perplexity", "{:.4g}".format),
    "cosine": ("cosine", "{:.5f}".format),
    "snr_db": ("SNR", "{:.1f} dB".format),
    "spectral_db": ("spectral", "{:.2f} dB".format),
    "duration_change": ("duration", "{:.1%}".format),
    "agreement": ("equal", "{:.1%}".format),
}
_NAMED_LAYERS = 3


def _time_text(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.{0 if seconds >= 0.01 else 2}f} ms"


def rows(models: list[Model]) -> tuple[list[str], list[list[list[str]]]]:
    """The header, and for each model its rows. Only measures that some variant has get a column."""
    names = [name for name in _METRICS if any(name in one.metrics for model in models for one in model.variants)]

    def row(model: Model, variant: Variant) -> list[str]:
        return [
            printable(variant.label),
            size_text(variant.size),
            f"{variant.size / model.reference.size:.0%}",
            _time_text(variant.load_seconds),
            _time_text(variant.latency_seconds),
            *(_METRICS[name][1](variant.metrics[name]) if name in variant.metrics else "" for name in names),
            variant.verdict,
        ]

    header = ["variant", "size", "of float", "load", "latency", *(_METRICS[name][0] for name in names), "verdict"]
    return header, [[row(model, one) for one in (model.reference, *model.variants)] for model in models]


def dtype_line(report: Report) -> str:
    """The recommendation as an option for Transformers.js."""

    def key(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else json.dumps(name)

    return "dtype: { " + ", ".join(f'{key(name)}: "{dtype}"' for name, dtype in report.dtype.items()) + " }"


def layer_name(layer: Layer) -> str:
    return printable(f"{layer.name} in {layer.branch}" if layer.branch else layer.name)


def suspects(report: Report) -> list[str]:
    return [
        f"{printable(model.name)} {printable(variant.label)}: layer {layer_name(layer)} looks damaged: "
        f"its own output is off by {layer.error:.0%}"
        for model in report.models
        for variant in model.variants
        for layer in variant.worst_layers(_NAMED_LAYERS)
        if layer.suspect
    ]


def render(report: Report) -> str:
    models = [*report.models, *report.chains]
    header, groups = rows(models)
    everything = [header, *(row for group in groups for row in group)]
    widths = [max(len(row[column]) for row in everything) for column in range(len(header))]

    def line(row: list[str]) -> str:
        middle = (cell.rjust(width) for cell, width in zip(row[1:-1], widths[1:-1], strict=True))
        return "  ".join(["", row[0].ljust(widths[0]), *middle, row[-1]]).rstrip()

    lines = [line(header)]
    for model, group in zip(models, groups, strict=True):
        lines += [printable(f"{model.name}, on {model.inputs}"), *map(line, group)]

    explained = [(model, variant) for model in report.models for variant in model.variants if variant.layers]
    if explained:
        lines += ["", "Layers that cause the most error (share of the output's error, error of their own):"]
    for model, variant in explained:
        lines.append(printable(f"  {model.name} {variant.label}"))
        for layer in variant.worst_layers(_NAMED_LAYERS):
            share = "" if layer.share is None else f"{layer.share:.0%}"
            lines.append(f"    {share:>4}  {layer.error:6.1%}  {layer_name(layer)}")

    lines += ["", "Recommended:", f"  {dtype_line(report)}"]
    remarks = [
        *(f"note: {printable(note)}" for note in report.notes),
        *(f"warning: {text}" for text in suspects(report)),
        *(f"FAILED: {printable(failure)}" for failure in report.failures),
    ]
    return "\n".join([*lines, *([""] if remarks else []), *remarks])
