"""The result of a verification as plain data. Its fields are the keys of the JSON output."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._measure import Metrics


@dataclass
class Layer:
    """One node that reads a weight, and what quantizing it costs."""

    name: str
    op: str
    weight: str
    branch: str  # the If branch that holds the error, when only one does
    error: float  # relative L2 error of its own output, given the float model's input
    share: float | None  # its part of the error at the model's output; None where that was not measured
    suspect: bool = False


@dataclass
class Tensor:
    name: str
    type: str
    size: int


@dataclass
class Storage:
    """Where the bytes of a model and its data files are."""

    by_type: dict[str, int] = field(default_factory=dict)
    largest: list[Tensor] = field(default_factory=list)


@dataclass
class Variant:
    """One file's measurements. The float model is described in the same way."""

    label: str
    dtype: str | None  # as Transformers.js names it; None when the file's name has no known suffix
    path: str
    size: int = 0
    load_seconds: float | None = None
    latency_seconds: float | None = None
    metrics: Metrics = field(default_factory=dict)  # the worst of each measure over the outputs
    outputs: dict[str, Metrics] = field(default_factory=dict)
    verdict: str = ""
    problem: str | None = None  # why it has no metrics
    layers: list[Layer] = field(default_factory=list)  # in the order of the graph
    storage: Storage = field(default_factory=Storage)

    def worst_layers(self, count: int) -> list[Layer]:
        ranked = sorted(self.layers, key=lambda layer: (layer.suspect, layer.share or 0, layer.error), reverse=True)
        return ranked[:count]


@dataclass
class Model:
    """A sub-model, or a chain of two, with its variants."""

    name: str
    inputs: str  # what it was fed, in words
    reference: Variant
    variants: list[Variant] = field(default_factory=list)
    recommended: str | None = None


@dataclass
class Report:
    source: str = ""
    runtime: str = ""
    models: list[Model] = field(default_factory=list)
    chains: list[Model] = field(default_factory=list)  # an encoder and its decoder, both quantized
    dtype: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    passed: bool = True
