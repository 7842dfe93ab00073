"""A report as one HTML page that has no script and loads nothing."""

from __future__ import annotations

from pathlib import Path

from .._measure.html import cells, document, escape, html_table
from .._terminal import size_text
from . import charts, examples, table
from .report import Model, Report, Variant

_LISTED_LAYERS = 5


def render(report: Report) -> str:
    remarks = [
        *(f'<li class="failed">Failed: {_text(report, failure)}</li>' for failure in report.failures),
        *(f'<li class="suspect">{_text(report, text)}</li>' for text in table.warnings(report)),
        *(f"<li>{_text(report, note)}</li>" for note in report.notes),
    ]
    device = report.device
    where = f", and on {device.name} with {device.runtime}" if device and device.runtime else ""
    reasons = "".join(f"<li><b>{escape(model.name)}</b>: {escape(model.reason)}</li>" for model in report.models)
    body = f"""<h1>{escape(report.name)}</h1>
<p class="soft">Variants against the float model, measured by onnxq on the CPU with {escape(report.runtime + where)}</p>
<h3>Recommended for Transformers.js</h3><pre>{escape(table.dtype_line(report))}</pre>
<ul>{reasons}{"".join(remarks)}</ul>
{"".join(f"<section>{_summary(report, model)}{_details(model)}</section>" for model in report.models)}
{"".join(f"<section>{_summary(report, chain)}</section>" for chain in report.chains)}
"""
    return document(f"onnxq verify: {report.name}", body)


def _text(report: Report, message: str) -> str:
    """A message without the folders of the models: the page is for passing on."""
    for model in report.models:
        for variant in (model.reference, *model.variants):
            message = message.replace(variant.path, Path(variant.path).name)
    return escape(message)


def _summary(report: Report, model: Model) -> str:
    header, (rows,) = table.rows([model], report.device.name if report.device else None)
    body = []
    for variant, row in zip((model.reference, *model.variants), rows, strict=True):
        chosen = ' class="chosen"' if variant.label == model.recommended else ""
        body.append(f'<tr{chosen}>{cells(row[:-1])}<td class="{variant.verdict}">{row[-1]}</td></tr>')
    reasons = "".join(
        f'<dt>{escape(one.label)} <span class="{one.verdict}">{table.verdict_text(one)}</span></dt>'
        f"<dd>{_text(report, one.reason)}</dd>"
        for one in model.variants
    )
    return (
        f'<h2>{escape(model.name)}</h2><p class="soft">On {escape(model.inputs)}</p>{html_table(header, body)}'
        f'<h3>Why</h3><dl class="reasons">{reasons}</dl>{examples.task_section(model)}'
    )


def _details(model: Model) -> str:
    explained = [variant for variant in model.variants if variant.layers]
    layers = "".join(
        _layers(variant, expanded=variant is explained[0] or variant.verdict in ("suspect", "failed"))
        for variant in explained
    )
    return (
        f'<div class="pair"><div><h3>Size against error</h3>{charts.size_against_error(model)}</div>'
        f"<div><h3>Where the bytes are</h3>{charts.bytes_by_type(model)}{_largest_tensors(model)}</div></div>"
        + (f"<h3>Error by layer</h3>{layers}" if layers else "")
    )


def _layers(variant: Variant, expanded: bool) -> str:
    worst = variant.worst_layers(_LISTED_LAYERS)
    rows = [
        f'<tr class="{"suspect" if layer.suspect else ""}" title="{escape(layer.weight)}">'
        + cells([table.layer_name(layer), "" if layer.share is None else f"{layer.share:.1%}", f"{layer.error:.1%}"])
        + "</tr>"
        for layer in worst
    ]
    measured = sum(layer.share is not None for layer in variant.layers)
    return (
        f"<details{' open' * expanded}><summary><b>{escape(variant.label)}</b>: most from "
        f"{escape(table.layer_name(worst[0]))} (measured {measured} of {len(variant.layers)} layers)</summary>"
        f'<div class="pair"><div>{charts.error_by_layer(variant)}</div>'
        f'<div class="names">{html_table(["layer", "share", "own error"], rows)}</div></div></details>'
    )


def _largest_tensors(model: Model) -> str:
    rows = [
        f"<tr>{cells([tensor.name, variant.label, tensor.type, size_text(tensor.size)])}</tr>"
        for variant in (model.reference, *model.variants)
        for tensor in variant.storage.largest
    ]
    content = html_table(["tensor", "variant", "type", "size"], rows)
    return f'<details class="names"><summary>The largest tensors of each file</summary>{content}</details>'
