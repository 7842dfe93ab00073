"""Turns measurements into verdicts, suspect layers, a recommendation and the outcome of the gates."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from .._measure import Metrics
from ..errors import Error
from .recommend import recommend
from .report import Model, Report, Variant
from .verdict import verdict_of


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
            _give_verdict(model, variant, reasons)
    report.notes += [
        f"{_unmoved(model)}. Give inputs that suit it with --data." for model in report.models if not model.responds
    ]
    recommend(report, lambda variant: _fit(variant, gates))
    report.passed = not report.failures


def _check_gates_apply(report: Report, gates: Gates) -> None:
    """A gate with nothing to measure would always pass."""
    for model in report.models:
        if not model.responds and any(gates.measures() & set(variant.metrics) for variant in model.variants):
            raise Error(f"{report.source}: {_unmoved(model)}", "give inputs that suit it with --data")
    measured = [variant.metrics for model in report.models for variant in model.variants if variant.metrics]
    for name, flag, output in (("kl", "--max-kl", "logits"), ("cosine", "--min-cosine", "embeddings")):
        if measured and name in gates.measures() and not any(name in metrics for metrics in measured):
            found = ", ".join(sorted({key for metrics in measured for key in metrics}))
            raise Error(
                f"{report.source}: {flag} has nothing to check, because no output holds {output} (measured: {found})",
                "use --max-kl for logits and --min-cosine for embeddings",
            )


def _unmoved(model: Model) -> str:
    return f"{model.name} gives the same outputs whatever its inputs are, on {model.inputs}, so any variant would pass"


def _give_verdict(model: Model, variant: Variant, failures: list[str]) -> None:
    if failures:
        variant.verdict, variant.reason = "failed", "; ".join(failures)
        return
    variant.verdict, variant.reason, variant.certain = verdict_of(variant)
    if damaged := [layer.name for layer in variant.worst_layers(1) if layer.suspect]:
        variant.verdict, variant.certain = "suspect", True
        variant.reason = f"layer {damaged[0]} looks damaged; {variant.reason}"
    elif not model.responds and variant.verdict == "good":
        variant.verdict, variant.certain = "unknown", False
        variant.reason = "the float model's outputs do not depend on these inputs"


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
