"""A report as text, and the wording that the terminal and the page share."""

from __future__ import annotations

import json
import re

from .._terminal import printable, size_text
from .report import DeviceResult, Example, Layer, Model, Report, Variant
from .wording import METRICS, percent, shared_length, time_text

_NAMED_LAYERS = 3
_SHOWN_CHARACTERS = 100


def rows(models: list[Model], device: str | None) -> tuple[list[str], list[list[list[str]]]]:
    """The header, and for each model its rows. Only what some variant has gets a column."""
    variants = [one for model in models for one in model.variants]
    # The contrast says something only where it decides, and the reason then gives it.
    names = [name for name in METRICS if name != "contrast_db" and any(name in one.metrics for one in variants)]
    has_task, has_device = any(one.task for one in variants), any(model.reference.device for model in models)

    def row(model: Model, variant: Variant) -> list[str]:
        return [
            printable(variant.label),
            size_text(variant.size),
            f"{variant.size / model.reference.size:.0%}",
            time_text(variant.load_seconds),
            time_text(variant.latency_seconds),
            *[_device_cell(variant.device)] * has_device,
            *(METRICS[name][1](variant.metrics[name]) if name in variant.metrics else "" for name in names),
            *[percent(variant.task.changed.value) if variant.task and variant.task.total else ""] * has_task,
            verdict_text(variant),
        ]

    header = ["variant", "size", "of float", "load", "latency", *[f"on {device}"] * has_device]
    header += [*(METRICS[name][0] for name in names), *["changed"] * has_task, "verdict"]
    return header, [[row(model, one) for one in (model.reference, *model.variants)] for model in models]


def verdict_text(variant: Variant) -> str:
    return variant.verdict + "?" * (not variant.certain and variant.verdict != "unknown")


def _device_cell(result: DeviceResult | None) -> str:
    if result is None or result.problem:
        return "fails" if result else ""
    if not result.estimated:
        return time_text(result.latency_seconds)
    return f"est. {result.relative_time:.1f}x" if result.relative_time else "est. CPU" if result.slower else "est. GPU"


def dtype_line(report: Report) -> str:
    """The recommendation as options for Transformers.js."""

    def key(name: str) -> str:
        return name if re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) else json.dumps(name)

    dtypes = "dtype: { " + ", ".join(f'{key(name)}: "{dtype}"' for name, dtype in report.dtype.items()) + " }"
    return dtypes + (f', device: "{report.device.name}"' if report.device else "")


def layer_name(layer: Layer) -> str:
    return printable(f"{layer.name} in {layer.branch}" if layer.branch else layer.name)


def warnings(report: Report) -> list[str]:
    unusable = [
        printable(f"{model.name} {variant.label} cannot be used on {report.device.name}: {variant.device.problem}")
        for model in report.models
        for variant in (model.reference, *model.variants)
        if report.device and variant.device and variant.device.problem
    ]
    return unusable + [
        f"{printable(model.name)} {printable(variant.label)}: layer {layer_name(layer)} looks damaged: "
        f"its own output is off by {layer.error:.0%}"
        for model in report.models
        for variant in model.variants
        for layer in variant.worst_layers(_NAMED_LAYERS)
        if layer.suspect
    ]


def render(report: Report) -> str:
    models = [*report.models, *report.chains]
    header, groups = rows(models, report.device.name if report.device else None)
    everything = [header, *(row for group in groups for row in group)]
    widths = [max(len(row[column]) for row in everything) for column in range(len(header))]

    def line(row: list[str]) -> str:
        middle = (cell.rjust(width) for cell, width in zip(row[1:-1], widths[1:-1], strict=True))
        return "  ".join(["", row[0].ljust(widths[0]), *middle, row[-1]]).rstrip()

    lines = [line(header)]
    for model, group in zip(models, groups, strict=True):
        lines += [printable(f"{model.name}, on {model.inputs}"), *map(line, group)]

    lines += ["", "Verdicts:"]
    for model in models:
        for variant in model.variants:
            lines.append(printable(f"  {model.name} {variant.label}: {verdict_text(variant)}"))
            lines += [printable(f"    {part}") for part in variant.reason.split("; ") if variant.verdict != "failed"]
            changed = [one for one in variant.task.examples if one.changed] if variant.task else []
            lines += _example(changed[0], variant.label) if changed else []

    explained = [(model, variant) for model in report.models for variant in model.variants if variant.layers]
    if explained:
        lines += ["", "Layers that cause the most error (share of the output's error, error of their own):"]
    for model, variant in explained:
        lines.append(printable(f"  {model.name} {variant.label}"))
        for layer in variant.worst_layers(_NAMED_LAYERS):
            share = "" if layer.share is None else f"{layer.share:.0%}"
            lines.append(f"    {share:>4}  {layer.error:6.1%}  {layer_name(layer)}")

    lines += ["", "Recommended:", f"  {dtype_line(report)}"]
    lines += [printable(f"    {model.name}: {model.reason}") for model in report.models]
    if report.device and report.device.runtime:
        lines.append(printable(f"    on {report.device.name}, the files ran in {report.device.runtime} under Node"))
    remarks = [
        *(f"note: {printable(note)}" for note in report.notes),
        *(f"warning: {text}" for text in warnings(report)),
        *(f"FAILED: {printable(failure)}" for failure in report.failures),
    ]
    return "\n".join([*lines, *([""] if remarks else []), *remarks])


def _example(example: Example, label: str) -> list[str]:
    """Each answer from a little before the place where they part."""
    start = max(shared_length(example.expected, example.actual) - _SHOWN_CHARACTERS // 3, 0)

    def excerpt(text: str, start: int = 0) -> str:
        end = start + _SHOWN_CHARACTERS
        return "..." * bool(start) + text[start:end].replace("\n", " | ") + "..." * (len(text) > end)

    token = "" if example.first_difference is None else f", from token {example.first_difference + 1}"
    width = max(len(label), len("fp32")) + 1
    lines = [
        f"    for example, {example.source}{token}{': ' * bool(example.input)}{excerpt(example.input)}",
        f"      {'fp32:':<{width}} {excerpt(example.expected, start)}",
        f"      {label + ':':<{width}} {excerpt(example.actual, start)}",
    ]
    return list(map(printable, lines))
