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
class Share:
    """A proportion, with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass
class Example:
    """One sample, and the answers to it in words."""

    source: str  # where it is in the user's data
    input: str
    expected: str  # the float model's answer
    actual: str
    changed: bool
    reference: str = ""  # the right answer, if the data has it
    first_difference: int | None = None  # in generated text, how many tokens come before the first that differs
    shared: str = ""  # the text of those tokens


@dataclass
class Accuracy:
    """Both models against the data's own labels."""

    measure: str
    reference: Share  # the float model's
    variant: Share
    loss: Share  # how much worse the variant is; negative if it is better
    samples: int


@dataclass
class TaskResult:
    """What a variant changes in the job that the model does."""

    name: str
    measure: str  # what ``changed`` is a share of
    changed: Share
    count: int
    total: int
    samples: int
    limits: list[float]  # the largest ``changed`` that is good, and that is fair
    outputs: list[str]  # those that matter only through the task
    accuracy: Accuracy | None = None
    examples: list[Example] = field(default_factory=list)  # the most changed first


@dataclass
class DeviceResult:
    """How a file does on the device that the user asked about."""

    problem: str | None = None  # why it cannot be used there
    latency_seconds: float | None = None
    relative_time: float | None = None  # as a multiple of the float model's
    slower: bool = False
    estimated: bool = False  # its speed follows from its operators, and was not measured
    remark: str = ""


@dataclass
class Device:
    name: str
    runtime: str | None  # the client's, if it ran the files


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
    reason: str = ""  # for the verdict
    certain: bool = True  # false if there are too few samples to tell
    task: TaskResult | None = None
    device: DeviceResult | None = None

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
    reason: str = ""  # for the recommendation
    responds: bool = True  # false if the float model's outputs do not depend on the inputs that it was fed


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
    name: str = ""  # of the model, without any local path
    device: Device | None = None
