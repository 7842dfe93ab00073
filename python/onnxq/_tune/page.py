"""A tuning's report as one HTML page that has no script and loads nothing."""

from __future__ import annotations

from .._measure.html import cells, document, escape, html_table
from .._measure.plane import Mark, Plane
from ..reports import TuneReport
from .summary import METRIC_TITLES, format_of, format_rows, outcome_rows

_LEAST_ERROR = 1e-9
_DEEPEST_CURVE = 1e-3  # of the least measured error; the estimate ends in zero, which a logarithm cannot show


def render(report: TuneReport, source: str) -> str:
    title = METRIC_TITLES[report["metric"]]
    weights = sorted(report["weights"], key=lambda weight: -weight["sensitivity"])
    total = sum(weight["sensitivity"] for weight in weights) or 1
    several = len({weight["model"] for weight in weights}) > 1
    weight_rows = [
        [
            f"{weight['model']}: " * several + weight["name"],
            f"{weight['elements']:,}",
            f"{weight['sensitivity'] / total:.2%}",
            format_of(weight["scheme"]),
        ]
        for weight in weights
    ]
    body = f"""<h1>{escape(source)}</h1>
<p class="soft">Tuned by onnxq, and checked against the float model on {escape(report["data"])}</p>
<ul>{"".join(f"<li>{escape(text)}</li>" for text in report["warnings"])}</ul>
<div class="pair"><div><h3>Size against error</h3>{_curve(report, title)}
<p class="legend">Dots are measured. The line is the estimate for the best choice at each size.</p></div>
<div><h3>Result</h3>{_table(["", "size", title], outcome_rows(report))}
<h3>Schemes</h3>{_table(["scheme", "weights", "share of the elements"], format_rows(report))}</div></div>
<h3>Weights, the most sensitive first</h3>
<div class="names">{_table(["weight", "elements", "share of the error in 4 bits", "scheme"], weight_rows)}</div>
"""
    return document(f"onnxq tune: {source}", body)


def _table(header: list[str], rows: list[list[str]]) -> str:
    return html_table(header, [f"<tr>{cells(row)}</tr>" for row in rows])


def _curve(report: TuneReport, title: str) -> str:
    points = [("tuned", "good", report), ("calibrated q4", "fair", report["uniform"])]
    points += [("tried", "bar", point) for point in report["measured"] if point["bytes"] != report["bytes"]]
    marks = [Mark(label, style, point["bytes"], max(point["error"], _LEAST_ERROR)) for label, style, point in points]
    floor = min(mark.error for mark in marks) * _DEEPEST_CURVE
    line = [(point["bytes"], point["error"]) for point in report["predicted"] if point["error"] > floor]
    sizes, errors = zip(*line, *((mark.size, mark.error) for mark in marks), strict=True)
    plane = Plane(max(sizes), errors)
    places = " ".join(f"{plane.x(size):.1f},{plane.y(error):.1f}" for size, error in line)
    return plane.chart(title, [f'<polyline class="curve" points="{places}"/>'], marks)
