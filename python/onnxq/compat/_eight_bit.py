"""``quantize_dynamic`` and ``quantize_static``."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import _core
from .._files import scratch_folder
from .._measure import require_runtime
from .._native import StrPath, as_strings, inspect
from ..errors import Error
from ._models import as_file, copy_model, log
from ._options import check_dynamic_options, check_static_options
from ._types import CalibrationDataReader, CalibrationMethod, QuantFormat, QuantType, is_qdq, is_signed

if TYPE_CHECKING:
    import onnx

_DYNAMIC_OPERATORS = frozenset(
    ("MatMul", "Conv", "Gather", "Transpose", "LSTM", "Attention", "EmbedLayerNormalization")
)
_RANGES = {"MinMax": "minmax", "Percentile": "percentile", "Entropy": "mse", "Distribution": "mse"}


def quantize_dynamic(
    model_input: StrPath | onnx.ModelProto,
    model_output: StrPath,
    op_types_to_quantize: Iterable[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Iterable[str] | None = None,
    nodes_to_exclude: Iterable[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, object] | None = None,
) -> None:
    """Writes the tensors and operators that onnxruntime 1.20.1's function of this name writes.

    Where that function fails or writes a wrong model, this one writes a right one and logs a warning. Bad input, and
    an argument that cannot be honoured, raise ``onnxq.Error``.
    """
    signed_weights = is_signed("weight_type", weight_type)
    extra = dict(extra_options or {})
    notes = check_dynamic_options(extra)
    op_types, names, excluded_names = _node_choice(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    if not extra.get("MatMulConstBOnly", True) and (not op_types or "MatMul" in op_types):
        op_types = {*(op_types or _DYNAMIC_OPERATORS), _core.COMPUTED_MATMUL}

    with as_file(model_input) as path:
        notes += _notes_on_symmetry(extra, signed_weights, op_types or _DYNAMIC_OPERATORS, path)
        warnings = _core.quantize_dynamic(
            path,
            model_output,
            per_channel=bool(per_channel),
            reduce_range=bool(reduce_range),
            is_signed=signed_weights,
            op_types=op_types,
            names=names,
            excluded_names=excluded_names,
            in_subgraphs=bool(extra.get("EnableSubgraph")),
            external_data=bool(use_external_data_format),
        )
    log(notes + warnings)


def quantize_static(
    model_input: StrPath | onnx.ModelProto,
    model_output: StrPath,
    calibration_data_reader: CalibrationDataReader,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Iterable[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType | None = None,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Iterable[str] | None = None,
    nodes_to_exclude: Iterable[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    extra_options: Mapping[str, Any] | None = None,
    *,
    calibration_providers: Iterable[object] | None = None,
) -> None:
    """Takes the arguments of onnxruntime 1.20.1's function of this name, and writes onnxq's own static model.

    One default differs. Without ``activation_type``, activations are QUInt8, which gives the same numbers as QInt8 and
    is much faster on x86; with the extra option ``ActivationSymmetric`` they are QInt8.

    Calibration runs on the CPU whatever ``calibration_providers`` are, which gives the same ranges.

    It needs the ``verify`` extra. Bad input, and an argument that cannot be honoured, raise ``onnxq.Error``.
    """
    in_pairs = is_qdq(quant_format)
    if (ranges := _RANGES.get(getattr(calibrate_method, "name", ""))) is None:
        raise Error(f"calibrate_method takes a CalibrationMethod, not {calibrate_method!r}")
    if not callable(getattr(calibration_data_reader, "get_next", None)):
        raise TypeError(f"calibration_data_reader takes an object with get_next(), not {calibration_data_reader!r}")
    extra = dict(extra_options or {})
    notes = check_static_options(extra)
    symmetric, percentile = extra.get("ActivationSymmetric", False), extra.get("CalibPercentile", 99.999)
    if not 50 < percentile <= 100:
        raise Error(f"the extra option CalibPercentile is {percentile!r}", "give a number above 50 and up to 100")
    signed_weights = is_signed("weight_type", weight_type)
    if activation_type is None:
        signed_activations = signed_weights and bool(symmetric)
    else:
        signed_activations = is_signed("activation_type", activation_type)
    if signed_activations and not signed_weights:
        raise Error("onnxruntime has no kernels for QInt8 activations with QUInt8 weights", "use QInt8 weights")
    op_types, names, excluded_names = _node_choice(op_types_to_quantize, nodes_to_quantize, nodes_to_exclude)
    require_runtime()
    from .._measure.calibration.observer import calibrate_on_feeds

    with as_file(model_input) as path, scratch_folder() as folder:
        calibration = folder / "calibration.safetensors"
        calibrate_on_feeds(
            Path(path),
            iter(lambda: calibration_data_reader.get_next() or None, None),
            calibration,
            averaged=ranges == "minmax" and bool(extra.get("CalibMovingAverage")),
            symmetric=ranges == "minmax" and bool(extra.get("CalibTensorRangeSymmetric")),
        )
        warnings = _core.quantize_static(
            path,
            model_output if in_pairs else folder / "pairs.onnx",
            calibration,
            per_channel=bool(per_channel),
            reduce_range=bool(reduce_range),
            is_signed=signed_weights,
            op_types=op_types,
            names=names,
            excluded_names=excluded_names,
            ranges=ranges,
            percentile=float(percentile),
            signed_activations=signed_activations,
            symmetric_activations=bool(symmetric),
            external_data=bool(use_external_data_format) or not in_pairs,
        )
        if not in_pairs:
            copy_model(
                _with_integer_operators(folder / "pairs.onnx"), model_output, use_external_data_format, spare=path
            )
    log(notes + warnings)


def _node_choice(
    op_types: Iterable[str] | None, names: Iterable[str] | None, excluded_names: Iterable[str] | None
) -> tuple[set[str], set[str], set[str]]:
    return (
        set(as_strings("op_types_to_quantize", op_types or ())),
        set(as_strings("nodes_to_quantize", names or ())),
        set(as_strings("nodes_to_exclude", excluded_names or ())),
    )


def _with_integer_operators(pairs: Path) -> Path:
    """The QLinear operators that onnxruntime makes of a QDQ model, before it adapts anything to this processor."""
    import onnxruntime

    fused = pairs.with_name("fused.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(fused)
    options.log_severity_level = 4
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{fused.name}.data")
    options.add_session_config_entry("session.qdqisint8allowed", "1")  # else x86 makes signed activations unsigned
    try:
        onnxruntime.InferenceSession(str(pairs), options, providers=["CPUExecutionProvider"])
    except Exception as error:  # the runtime's exceptions share no narrower base
        raise Error(
            f"onnxruntime cannot make integer operators of this model: {error}", "use QuantFormat.QDQ"
        ) from error
    return fused


def _notes_on_symmetry(
    extra: Mapping[str, object], signed_weights: bool, op_types: Set[str], model: StrPath
) -> list[str]:
    """As in onnxruntime, activations get their ranges at run time, and these options reach only stored tensors."""
    of_weights, of_tables = extra.get("WeightSymmetric"), extra.get("ActivationSymmetric")
    if of_weights is None and not of_tables:
        return []
    present = {one["name"].rpartition(".")[2].rpartition(":")[2] for one in inspect(model)["operators"]} & op_types
    notes = []
    # An LSTM's weights are int8 whatever the weight type.
    if of_weights is not None and (bool(of_weights) != signed_weights or (not of_weights and "LSTM" in present)):
        notes.append(
            f"WeightSymmetric = {of_weights} is not obeyed: int8 weights are symmetric, and uint8 weights are not"
        )
    if of_tables and signed_weights and present & {"Gather", "EmbedLayerNormalization"}:
        notes.append("ActivationSymmetric = True would only reach the tables of lookups, which keep their zero points")
    return notes
