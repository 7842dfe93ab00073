"""The native module. Calls release the GIL, and pass on what a signal handler raises once they have cleaned up."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal, TypeAlias, TypedDict, type_check_only

from ._calibrator import Calibrator

def main(argv: Sequence[str], calibrator: Calibrator, /) -> int:
    """Runs the native command line on the arguments after the program's name, and returns its exit status."""

OPTION_KINDS: dict[str, Literal["switch", "path", "list", "value"]]
"""What each option of src/options/table.cc takes."""

_Options: TypeAlias = dict[str, bool | int | str | list[str]]

class Model:
    """The class of this name in include/onnxq/onnxq.h. A source is a path, or an object with the buffer protocol."""

    @staticmethod
    def open(file: str | PathLike[str], /) -> Model: ...
    @staticmethod
    def read(source: object, name: str, data_files: dict[str, object], /) -> Model: ...

def quantize(input: str | PathLike[str], options: _Options, /) -> str:
    """Returns what ``onnxq quantize --json`` prints, or raises ``onnxq.Error``."""

def quantize_model(model: Model, folder: str | PathLike[str] | None, options: _Options) -> tuple[str, dict[str, bytes]]:
    """The same, with the files unless they went to ``folder``."""

def check_for_calibrating(input: str | PathLike[str], options: _Options, /) -> bool:
    """Raises what ``quantize`` with a new calibration would about these options. Returns whether it needs ranges."""

def optimize(input: str | PathLike[str], options: _Options, /) -> str: ...
def optimize_model(
    model: Model, folder: str | PathLike[str] | None, options: _Options
) -> tuple[str, dict[str, bytes]]: ...
def inspect(model: Model, /) -> str: ...
def build(argv: Sequence[str], calibrator: Calibrator, *, base_model: str, tokenizer_json: str) -> tuple[int, str]:
    """As ``main``, for ``convert`` of a folder. Also returns why onnxq does not build that checkpoint, or nothing."""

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

COMPUTED_MATMUL: str
"""In the ``op_types`` of ``quantize_dynamic``, this chooses each MatMul whose second input is no weight."""

def quantize_blocks(
    input: str | PathLike[str],
    output: str | PathLike[str],
    *,
    mode: str,
    compat: bool,
    is_standard: bool,
    block_size: int,
    is_symmetric: bool,
    accuracy_level: int,
    quant_type: int,
    op_types: set[str],
    excluded_names: set[str],
) -> list[str]:
    """Writes one model with its weights in blocks, and a data file. Accuracy level 0 is none. Returns the warnings."""

def convert_to_half(
    input: str | PathLike[str], output: str | PathLike[str], *, blocked_op_types: set[str], blocked_names: set[str]
) -> list[str]:
    """Writes one model in mode fp16 without optimising it, and a data file. Returns the warnings."""

def copy_model(
    input: str | PathLike[str], output: str | PathLike[str], *, external_data: bool, half_ports: set[str]
) -> None:
    """Writes the model again. The float32 inputs and outputs that ``half_ports`` names become float16."""

def parse_size(name: str, size: str, /) -> int:
    """Reads a size such as "80MB" as the command line does. An error begins with ``name``."""

# measure.cc

@type_check_only
class ObservedInputs(TypedDict):
    weights: list[str]
    depth: int
    outputs: list[str]

@type_check_only
class ObservedSlice(TypedDict):
    """See src/measure/slices.h."""

    file: str
    taken: list[str]
    given: list[str]

@type_check_only
class Observed(TypedDict):
    """See src/measure/instrument.h. The names of weights and values are escaped as in a calibration file."""

    fingerprint: str
    slices: list[ObservedSlice]
    inputs: list[ObservedInputs]
    extremes: dict[str, list[str]]
    copies: dict[str, str]

def fingerprint(model: PathLike[str], /) -> str:
    """What ties a calibration to the bytes of a model's files."""

def write_instrumented(
    input: PathLike[str], output: PathLike[str], *, only_static: bool, extremes: bool, slice_bytes: int
) -> Observed:
    """Writes the model that ``calibrate`` runs, or its slices beside ``output``, and says what its new outputs show."""

def find_layers(model: PathLike[str], /) -> list[tuple[tuple[str, ...], str, str, str, str, tuple[int, ...]]]:
    """For each node that reads a weight: its If branches, result, name and operator; the weight, and its shape."""

def index_limits(model: PathLike[str], /) -> dict[str, int]:
    """For each input that indexes stored tables, the number of rows of the shortest."""

def write_tapped(
    input: PathLike[str], output: PathLike[str], values: Sequence[tuple[Sequence[str], str]], *, replace: bool
) -> list[tuple[str, str] | None]:
    """Returns the new input and output for each value, given by branches and name, that the model has."""

# repository.cc

DTYPE_OF_SUFFIX: dict[str, str]

def dtype_of(stem: str, /) -> str | None:
    """The variant that Transformers.js takes a file of this name, less ``.onnx``, for."""

def find_models(folder: str | PathLike[str], /) -> tuple[dict[str, str], list[str]]:
    """The path of each float model by its name, and notes on the files that are left out."""

def choose_models(files: Sequence[str], fetch: Callable[[str], PathLike[str]], /) -> tuple[dict[str, str], list[str]]:
    """As ``find_models``, for paths from a folder's root. ``fetch`` is asked for the files that must be read."""

def belongs_to_folder(file: PathLike[str], folder: PathLike[str], /) -> bool:
    """Whether the file's links stay in the folder, or in its part of the Hugging Face cache."""

def write_float_model(
    files: Sequence[str],
    fetch: Callable[[str], PathLike[str]],
    output: PathLike[str],
    *,
    tie_heads: bool,
    max_file_size: int,
) -> None:
    """Copies one model, or merges a decoder and its twin with a cache. Data files get the names that clients fetch."""

def is_companion(name: str, /) -> bool:
    """Whether a new repository gets the file at this path from its source's root."""

def lacks_tokenizer_json(root: PathLike[str], /) -> bool:
    """Whether the folder has a tokenizer's files, but not the one that Transformers.js reads."""

def check_holds_no_model(folder: PathLike[str], /) -> None:
    """Refuses a destination whose files would mix with those of a new repository."""

def adapted_companions(root: PathLike[str], /) -> dict[str, str]:
    """The text of each file beside the models that Transformers.js needs otherwise, or besides."""

def model_card(folder: str, base_model: str, sizes: dict[str, int], /) -> str:
    """A README.md for the repository of that name, whose models, by their names less ``.onnx``, have these bytes."""

def models_in_config(config: str | PathLike[str], /) -> list[str]:
    """The models that a quantize_config.json lists."""

def config_for_float_models(root: PathLike[str], *, variants_follow: bool) -> tuple[str | None, list[str]]:
    """The text that config.json needs to be true of the models in onnx/, unless it is, and warnings."""

def version() -> str: ...
