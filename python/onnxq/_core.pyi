"""The native module. Calls release the GIL, and pass on what a signal handler raises once they have cleaned up."""

from collections.abc import Sequence
from os import PathLike

def main(argv: Sequence[str], /) -> int:
    """Runs the native command line on the arguments after the program's name, and returns its exit status."""

def quantize(flags: Sequence[str], /) -> str:
    """Returns what ``onnxq quantize FLAGS --json`` prints, or raises ``onnxq.Error``."""

def inspect(model: str | PathLike[str], /) -> str:
    """Returns what ``onnxq inspect MODEL --json`` prints, or raises ``onnxq.Error``."""

def quantize_dynamic(
    input: str | PathLike[str],
    output: str | PathLike[str],
    *,
    per_channel: bool,
    reduce_range: bool,
    is_signed: bool,
    op_types: set[str],
    names: set[str],
    excluded_names: set[str],
    in_subgraphs: bool,
    external_data: bool,
) -> list[str]:
    """Writes one model as ``--compat`` does in q8, and returns the warnings. See src/run/single_model.h."""

def quantize_static(
    input: str | PathLike[str],
    output: str | PathLike[str],
    calibration: str | PathLike[str],
    *,
    per_channel: bool,
    reduce_range: bool,
    is_signed: bool,
    op_types: set[str],
    names: set[str],
    excluded_names: set[str],
    ranges: str,
    percentile: float,
    signed_activations: bool,
    symmetric_activations: bool,
    external_data: bool,
) -> list[str]:
    """Writes one model with fixed ranges for its convolutions and products, and returns the warnings."""

def instrument(input: str | PathLike[str], output: str | PathLike[str], *, only_static: bool) -> str:
    """Writes the model that ``calibrate`` runs, and returns JSON that says what its new outputs show."""

def version() -> str: ...
