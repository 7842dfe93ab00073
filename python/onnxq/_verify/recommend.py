"""Which file of each sub-model to ship."""

from __future__ import annotations

from collections.abc import Callable

from .report import Model, Report, Variant
from .wording import speed_text


def recommend(report: Report, is_fit: Callable[[Variant], bool]) -> None:
    """``is_fit`` says whether a variant is close enough to the float model."""
    device = report.device.name if report.device else None
    fit = {model.name: list(filter(is_fit, model.variants)) for model in report.models}
    for model in report.models:
        _choose(model, fit[model.name], device)

    # Two halves that pass alone may not pass together. The encoder is the smaller one, so it gives way.
    pairs = {f"{first.name} + {second.name}": (first, second) for first in report.models for second in report.models}
    for chain in report.chains:
        encoder, decoder = pairs[chain.name]
        for both in chain.variants:
            if both.label == encoder.recommended == decoder.recommended and not is_fit(both):
                fit[encoder.name] = [one for one in fit[encoder.name] if one.label != both.label]
                _choose(encoder, fit[encoder.name], device)
                encoder.reason += f"; {both.label} in both halves is {both.verdict}"

    for model in report.models:
        chosen = next((one for one in model.variants if one.label == model.recommended), model.reference)
        report.dtype[model.name] = chosen.dtype or "fp32"


def _choose(model: Model, fit: list[Variant], device: str | None) -> None:
    smaller = sorted((one for one in fit if one.dtype and one.size < model.reference.size), key=lambda one: one.size)
    usable = [one for one in smaller if not (one.device and one.device.problem)]
    quick = [one for one in usable if not (one.device and one.device.slower)]
    float_runs = not (model.reference.device and model.reference.device.problem)
    best = next(iter(quick or ([] if float_runs else usable)), model.reference)

    if best is not model.reference:
        reasons = [f"{best.label} is the smallest that passes{' and is fast enough' * bool(device and quick)}"]
        reasons += [f"on {device} it {speed_text(best.device)}"] if best.device else []
        reasons += [] if best.certain else ["more samples are needed to be sure of it"]
    elif not float_runs:
        reasons = [f"nothing that passes runs on {device}, and neither does the float model"]
    else:
        reasons = [f"no smaller variant {f'both passes and is fast enough on {device}' if smaller else 'passes'}"]
    for other in smaller:
        if other.size < best.size and other.device:
            what = "cannot be used" if other.device.problem else speed_text(other.device)
            reasons.append(f"{other.label} passes and is smaller, but on {device} it {what}")
    model.recommended, model.reason = best.label, "; ".join(reasons)
