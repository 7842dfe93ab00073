"""``quant_pre_process`` and ``convert_float_to_float16``."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from .. import _core
from .._files import scratch_folder
from .._native import StrPath, as_strings, inspect, optimize
from ..errors import Error
from ._models import as_file, copy_model, load_model, log

if TYPE_CHECKING:
    import onnx


def quant_pre_process(
    input_model: StrPath | onnx.ModelProto | None = None,
    output_model_path: StrPath | None = None,
    skip_optimization: bool = False,
    skip_onnx_shape: bool = False,
    skip_symbolic_shape: bool = False,
    auto_merge: bool = False,
    int_max: int = 2**31 - 1,
    guess_output_rank: bool = False,
    verbose: int = 0,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = False,
    external_data_location: str | None = None,
    external_data_size_threshold: int = 1024,
    *,
    input_model_path: StrPath | None = None,
) -> None:
    """Writes the float model optimised, in standard operators only. ``input_model_path`` is the first's older name.

    The functions here infer shapes themselves, so the arguments about that have no effect.
    """
    model = input_model_path if input_model is None else input_model
    if model is None or output_model_path is None:
        raise TypeError("quant_pre_process takes input_model and output_model_path")
    with as_file(model) as path, scratch_folder() as folder:
        prepared = folder / "prepared.onnx"
        if skip_optimization:
            copy_model(path, prepared, True)
        else:
            log(optimize(path, prepared, target="onnx")["models"][0]["warnings"])
        copy_model(prepared, output_model_path, save_as_external_data, spare=path)
    if save_as_external_data and external_data_location is not None:
        log([f"external_data_location is not obeyed: the tensors are in {output_model_path}.data"])


def convert_float_to_float16(
    model: StrPath | onnx.ModelProto,
    min_positive_val: float = 5.96e-08,
    max_finite_val: float = 65504.0,
    keep_io_types: bool | Iterable[str] = False,
    disable_shape_infer: bool = False,
    op_block_list: Iterable[str] | None = None,
    node_block_list: Iterable[str] | None = None,
    force_fp16_initializers: bool = False,
    *,
    check_fp16_ready: bool = True,
) -> onnx.ModelProto:
    """Returns onnxq's own fp16 model, which keeps in float32 what would overflow. ``model`` is not changed.

    Inputs and outputs become float16, except those that ``keep_io_types`` names, or all if it is True. No value is
    clamped, so the two limits have no effect, and neither have the other switches.
    """
    with as_file(model) as path, scratch_folder() as folder:
        half, result = folder / "half.onnx", folder / "result.onnx"
        report = inspect(path)
        ports = {port["name"] for port in (*report["inputs"], *report["outputs"])}
        if isinstance(keep_io_types, Iterable):
            kept = set(as_strings("keep_io_types", keep_io_types))
        else:
            kept = ports if keep_io_types else set()
        if unknown := sorted(kept - ports):
            raise Error(f"keep_io_types names {unknown[0]!r}", f"the inputs and outputs are {', '.join(sorted(ports))}")
        warnings = _core.convert_to_half(
            path,
            half,
            blocked_op_types=set(as_strings("op_block_list", op_block_list or ())),
            blocked_names=set(as_strings("node_block_list", node_block_list or ())),
        )
        log(warnings)
        _core.copy_model(half, result, external_data=True, half_ports=ports - kept)
        return load_model(result)


def convert_float_to_float16_model_path(
    model_path: StrPath, min_positive_val: float = 1e-7, max_finite_val: float = 1e4, keep_io_types: bool = False
) -> onnx.ModelProto:
    return convert_float_to_float16(model_path, min_positive_val, max_finite_val, keep_io_types)
