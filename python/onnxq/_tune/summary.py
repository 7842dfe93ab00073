"""A tuning's result in words, for the terminal and the page."""

from __future__ import annotations

from collections import Counter

from .._terminal import printable, size_text
from ..reports import TuneReport

METRIC_TITLES = {
    "kl": "KL divergence",
    "1-cosine": "1 - cosine",
    "spectral_db": "spectral distance (dB)",
    "relative": "relative error",
}


def format_of(scheme: str) -> str:
    """A scheme without the options that say how its codes were found."""
    return ",".join(word for word in scheme.split(",") if word not in ("smooth", "gptq"))


def outcome_rows(report: TuneReport) -> list[list[str]]:
    points = {"calibrated q4": report["uniform"], "tuned": report}
    return [[name, size_text(point["bytes"]), f"{point['error']:.3g}"] for name, point in points.items()]


def format_rows(report: TuneReport) -> list[list[str]]:
    """Each format with its number of weights and their share of the elements."""
    counts: Counter[str] = Counter()
    elements: Counter[str] = Counter()
    for weight in report["weights"]:
        counts[format_of(weight["scheme"])] += 1
        elements[format_of(weight["scheme"])] += weight["elements"]
    return [[name, str(counts[name]), f"{size / elements.total():.1%}"] for name, size in elements.most_common()]


def summary_text(report: TuneReport) -> str:
    def table(rows: list[list[str]]) -> list[str]:
        return [*(f"  {first:<30}{second:>10}{third:>24}" for first, second, third in rows), ""]

    lines = [
        f"Checked on {report['data']}",
        *table([["", "size", METRIC_TITLES[report["metric"]]], *outcome_rows(report)]),
        *table([["scheme", "weights", "share of the elements"], *format_rows(report)]),
        f"Wrote {', '.join(report['paths'])} in {report['seconds']:.0f} s",
        f"To make it again, quantize with --recipe {report['recipe']} --calibration {report['calibration']}",
    ]
    return "\n".join(map(printable, lines))
