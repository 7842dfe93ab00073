"""Turns measurements into verdicts, suspect layers, a recommendation and the outcome of the gates."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from .._measure import Metrics
from ..errors import Error
from .report import Report, Variant

# The limits of "good" and of "fair". A variant gets the verdict of its worst measure.
LIMITS = {
    "kl": (0.05, 0.25),
    "kl_cached": (0.05, 0.25),
    "cosine": (0.99, 0.95),
    "snr_db": (15.0, 8.0),
    "spectral_db": (2.0, 4.0),
    "duration_change": (0.05, 0.15),
    "agreement": (0.99, 0.9),
}
_GRADES = ("good", "fair", "poor")


@dataclass(frozen=True)
class Gates:
    max_kl: float | None = None
    min_cosine: float | None = None

    def measures(self) -> set[str]:
        """The measures for which the user has set a limit."""
        kl = {"kl", "kl_cached"} if self.max_kl is not None else set()
        return kl | ({"cosine"} if self.min_cosine is not None else set())

    def missed(self, metrics: Metrics) -> list[str]:
        reasons = []
        for name, words in (("kl", "KL"), ("kl_cached", "KL with the cache")):
            if self.max_kl is not None and metrics.get(name, 0) > self.max_kl:
                reasons.append(f"{words} is {metrics[name]:.4g}, above {self.max_kl:g}")
        if self.min_cosine is not None and metrics.get("cosine", 1) < self.min_cosine:
            reasons.append(f"cosine is {metrics['cosine']:.6g}, below {self.min_cosine:g}")
        return reasons


def judge(report: Report, gates: Gates) -> None:
    """Fills in the fields of ``report`` that follow from its measurements."""
    _check_gates_apply(report, gates)
    for model in (*report.models, *report.chains):
        for variant in model.variants:
            _mark_suspects(variant)
            reasons = [variant.problem] if variant.problem else gates.missed(variant.metrics)
            report.failures += [f"{model.name} {variant.label}: {reason}" for reason in reasons]
            suspect = any(layer.suspect for layer in variant.layers)
            variant.verdict = "failed" if reasons else "suspect" if suspect else _grade(variant)
    for model in report.models:
        choices = [one for one in model.variants if one.dtype and one.size < model.reference.size and _fit(one, gates)]
        best = min(choices, key=lambda one: one.size, default=model.reference)
        model.recommended = best.label
        report.dtype[model.name] = best.dtype or "fp32"
    report.passed = not report.failures


def _check_gates_apply(report: Report, gates: Gates) -> None:
    """A gate with nothing to measure would always pass."""
    measured = [variant.metrics for model in report.models for variant in model.variants if variant.metrics]
    for name, flag, output in (("kl", "--max-kl", "logits"), ("cosine", "--min-cosine", "embeddings")):
        if measured and name in gates.measures() and not any(name in metrics for metrics in measured):
            found = ", ".join(sorted({key for metrics in measured for key in metrics}))
            raise Error(
                f"{report.source}: {flag} has nothing to check, because no output holds {output} (measured: {found})",
                "use --max-kl for logits and --min-cosine for embeddings",
            )


def _grade(variant: Variant) -> str:
    metrics, ignored = variant.metrics, set()
    if "spectral_db" in metrics:
        ignored = {"snr_db"}  # a shift in phase ruins it and cannot be heard
    if "kl" in metrics and not any("kl" in output for output in variant.outputs.values()):
        ignored = {"cosine", "snr_db"}  # an encoder's output matters only through its decoder
    steps = [
        sum(metrics[name] > limit if good < fair else metrics[name] < limit for limit in (good, fair))
        for name, (good, fair) in LIMITS.items()
        if name in metrics and name not in ignored
    ]
    return _GRADES[max(steps, default=0)]


def _fit(variant: Variant, gates: Gates) -> bool:
    """Whether a variant is good enough to recommend: by the user's limits where they apply, else by ours."""
    if variant.verdict in ("failed", "suspect"):
        return False
    return bool(gates.measures() & set(variant.metrics)) or variant.verdict == "good"


def _mark_suspects(variant: Variant) -> None:
    """Flags layers that are wrong beyond rounding: far worse than their peers and harmful, or mostly noise."""
    floor = 0.02 if variant.dtype == "fp16" else 0.2
    for layer in variant.layers:
        if layer.error >= floor:
            peers = [other.error for other in variant.layers if other is not layer and other.error > 1e-6]
            outlier = layer.error >= 3 * statistics.median(peers or [0]) and (layer.share or 0) >= 0.25
            layer.suspect = outlier or layer.error >= 0.9
