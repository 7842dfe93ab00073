"""The types of the dicts that the package's functions return. Sizes are in bytes and include data files."""

from typing import TypedDict


class KeptWeight(TypedDict):
    """A large weight that a variant stores as it was."""

    name: str
    bytes: int
    reason: str


class VariantReport(TypedDict):
    mode: str
    path: str
    data_files: list[str]
    bytes: int
    kept: list[KeptWeight]
    warnings: list[str]
    has_half_cache: bool


class Fusion(TypedDict):
    """``count`` places were fused or, if there is a reason, ``count`` near matches were left for it."""

    pattern: str
    count: int
    reason: str


class ModelReport(TypedDict):
    input: str
    input_bytes: int
    variants: list[VariantReport]
    nodes: int
    optimized_nodes: int
    fusions: list[Fusion]


class QuantizeReport(TypedDict):
    models: list[ModelReport]
    config: str
    warnings: list[str]
    dry_run: bool
    seconds: float


class OptimizedModel(TypedDict):
    input: str
    input_bytes: int
    path: str
    data_files: list[str]
    bytes: int
    nodes: int
    optimized_nodes: int
    fusions: list[Fusion]
    warnings: list[str]


class OptimizeReport(TypedDict):
    models: list[OptimizedModel]
    warnings: list[str]
    dry_run: bool
    seconds: float


class OpsetInfo(TypedDict):
    domain: str
    version: int


class PortInfo(TypedDict):
    """An input or output. An axis is a size, a symbol or None; the shape is None if the rank is unknown."""

    name: str
    type: str
    shape: list[int | str | None] | None


class OperatorCount(TypedDict):
    name: str
    count: int


class TensorGroup(TypedDict):
    """The stored tensors of one element type, or of one kind of reader."""

    name: str
    tensors: int
    elements: int
    bytes: int


class TensorInfo(TypedDict):
    name: str
    type: str
    shape: list[int]
    bytes: int
    reader: str


class InspectReport(TypedDict):
    path: str
    data_files: list[str]
    bytes: int
    ir_version: int
    opsets: list[OpsetInfo]
    inputs: list[PortInfo]
    outputs: list[PortInfo]
    nodes: int
    subgraphs: int
    functions: int
    operators: list[OperatorCount]
    quantized_operators: list[OperatorCount]
    bytes_by_type: list[TensorGroup]
    bytes_by_reader: list[TensorGroup]
    largest_tensors: list[TensorInfo]
    optimized_nodes: int
    fusions: list[Fusion]


class CalibratedModel(TypedDict):
    input: str
    data: str  # what it was run on
    weights: int  # those whose inputs were seen
    values: int  # those whose ranges were seen
    passes: int


class CalibrationReport(TypedDict):
    path: str
    bytes: int
    models: list[CalibratedModel]
    warnings: list[str]
    seconds: float


class TunedPoint(TypedDict):
    bytes: int
    error: float


class TunedWeight(TypedDict):
    model: str
    name: str
    elements: int
    scheme: str
    sensitivity: float  # the error that it alone causes in the default q4


class TuneReport(TypedDict):
    paths: list[str]
    recipe: str
    calibration: str
    metric: str  # "kl", "1-cosine", "spectral_db" or "relative"
    bytes: int
    error: float  # on the held-out samples
    uniform: TunedPoint  # the calibrated q4 without tuning
    measured: list[TunedPoint]
    predicted: list[TunedPoint]
    weights: list[TunedWeight]
    data: str
    warnings: list[str]
    seconds: float
