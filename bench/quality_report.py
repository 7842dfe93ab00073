"""The goals of the quality benchmark, and its tables."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field

SIZE_LIMITS = {"q8": 0.28, "q4": 0.23}
CONVOLUTIONAL_SIZE_LIMIT = 0.30  # convolutions get 8 bits in both modes
ERROR_NAMES = {"kl": "KL", "spectral_db": "spectral distance, dB", "cosine": "1 - cosine"}
Q8_ERROR, Q8_LATENCY = "q8 error / compat", "q8 latency / compat"
Q4_ERROR, Q4_SIZE = "q4 error / rtn", "q4 size / rtn"


@dataclass
class Measurement:
    size: int
    metrics: dict[str, float]

    @property
    def measure(self) -> str:
        return next(name for name in ERROR_NAMES if name in self.metrics)

    @property
    def error(self) -> float:
        return 1 - self.metrics["cosine"] if self.measure == "cosine" else self.metrics[self.measure]


@dataclass
class Result:
    """One model, over all its files. ``variants`` holds the modes, and the baselines "compat" and "rtn"."""

    model: str
    convolutional: bool = False
    size: int = 0
    float_metrics: dict[str, float] = field(default_factory=dict)
    variants: dict[str, Measurement] = field(default_factory=dict)
    latency_ratio: float | None = None
    problems: list[str] = field(default_factory=list)

    @property
    def measure(self) -> str | None:
        return next((variant.measure for variant in self.variants.values()), None)

    def share(self, mode: str) -> float | None:
        return self.variants[mode].size / self.size if mode in self.variants else None

    def ratio(self, quantity: str, mode: str, baseline: str) -> float | None:
        if mode not in self.variants or baseline not in self.variants:
            return None
        ours, theirs = (float(getattr(self.variants[name], quantity)) for name in (mode, baseline))
        return ours / theirs if theirs else None


@dataclass
class Goal:
    subject: str
    name: str
    value: float | None  # None where it could not be measured, which misses the goal
    limit: float

    @property
    def met(self) -> bool:
        return self.value is not None and self.value <= self.limit


def goals(results: list[Result], modes: list[str]) -> list[Goal]:
    found = []
    for one in results:
        for mode, limit in SIZE_LIMITS.items():
            limit = CONVOLUTIONAL_SIZE_LIMIT if one.convolutional else limit
            found.append(Goal(one.model, f"{mode} size / float", one.share(mode), limit))
        found += [
            Goal(one.model, Q8_ERROR, one.ratio("error", "q8", "compat"), 1),
            Goal(one.model, Q8_LATENCY, one.latency_ratio, 1.15),
            Goal(one.model, Q4_ERROR, one.ratio("error", "q4", "rtn"), 0.75),
            Goal(one.model, Q4_SIZE, one.ratio("size", "q4", "rtn"), 1.05),
        ]

    # KL and 1 - cosine grow with the square of an error and a spectral distance does not, so both means are given.
    groups = {"geometric mean": results}
    without_speech = [one for one in results if one.measure != "spectral_db"]
    if 0 < len(without_speech) < len(results):
        groups["geometric mean without speech synthesis"] = without_speech
    for subject, group in groups.items():
        for name, mode, baseline, limit in ((Q8_ERROR, "q8", "compat", 0.5), (Q4_ERROR, "q4", "rtn", 0.75)):
            ratios = [ratio for one in group if (ratio := one.ratio("error", mode, baseline))]
            mean = statistics.geometric_mean(ratios) if len(ratios) == len(group) else None
            found.append(Goal(subject, name, mean, limit))
    return [goal for goal in found if goal.name.split()[0] in modes]


def markdown(results: list[Result], modes: list[str], runtime: str) -> str:
    columns = [*modes, *(baseline for mode, baseline in (("q8", "compat"), ("q4", "rtn")) if mode in modes)]
    sizes = [
        [
            one.model,
            f"{one.size / 1e6:.0f} MB",
            ERROR_NAMES.get(one.measure or "", ""),
            *(
                f"{one.share(name):.1%}, {one.variants[name].error:.2g}" if name in one.variants else "FAILED"
                for name in columns
            ),
        ]
        for one in results
    ]
    lines = [
        f"Share of the float size, and error against the float model (onnxruntime {runtime}). "
        "compat is q8 with `--compat`; rtn is q4 with `--method rtn`.",
        "",
        *_table(["model", "float", "error", *columns], sizes),
    ]

    if found := goals(results, modes):
        names = list(dict.fromkeys(goal.name for goal in found))
        cells = {(goal.subject, goal.name): _verdict(goal) for goal in found}
        subjects = dict.fromkeys(goal.subject for goal in found)
        rows = [[subject, *(cells.get((subject, name), "") for name in names)] for subject in subjects]
        lines += ["", *_table(["goal", *names], rows), "", f"{sum(g.met for g in found)} of {len(found)} goals met."]

    problems = [f"- {one.model}: {problem}" for one in results for problem in one.problems]
    return "\n".join([*lines, "", f"Every mode loads and runs: {'MISSED' if problems else 'met'}.", *problems])


def _verdict(goal: Goal) -> str:
    if goal.value is None:
        return "not measured: MISSED"
    return f"{goal.value:.3f} <= {goal.limit:g} met" if goal.met else f"{goal.value:.3f} > {goal.limit:g} MISSED"


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
