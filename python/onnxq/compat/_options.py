"""The ``extra_options`` of onnxruntime, and what becomes of each.

One that only trades speed or closeness, and that onnxq cannot follow, brings a warning. One that asks for a form which
some runtime needs is an error, since the model would then be of no use.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..errors import Error

# Each table has the values that ask for what onnxq does anyway.
_Usual = Mapping[str, tuple[object, ...]]

_PASSED_OVER: _Usual = {"ForceQuantizeNoInputCheck": (False, None), "MinimumRealRange": (None,)}
_PASSED_OVER_IN_STATIC: _Usual = {
    **dict.fromkeys(
        ("EnableSubgraph", "SmoothQuant", "UseQDQContribOps", "QDQKeepRemovableActivations"), (False, None)
    ),
    "MatMulConstBOnly": (True,),
}
_REFUSED: _Usual = {"TensorQuantOverrides": ({}, None), "DefaultTensorType": (1, None)}  # onnx.TensorProto.FLOAT
_REFUSED_IN_STATIC: _Usual = {
    **dict.fromkeys(("AddQDQPairToWeight", "DedicatedQDQPair", "ActivationRestrictedAsymmetric"), (False, None)),
    "OpTypesToExcludeOutputQuantization": ([], None),
    "QuantizeBias": (True,),
    "WeightSymmetric": (True, None),
}
# These are obeyed, or make no difference.
_FREE = (
    *("ActivationSymmetric", "CalibMaxIntermediateOutputs", "CalibMovingAverage", "CalibMovingAverageConstant"),
    *("CalibPercentile", "CalibStridedMinMax", "CalibTensorRangeSymmetric", "ForceSymmetric"),
    *("QDQDisableWeightAdjustForInt32Bias", "QDQOpTypePerChannelSupportToAxis"),
    *("SmoothQuantAlpha", "SmoothQuantFolding", "extra.Sigmoid.nnapi"),
)
_KNOWN = sorted({*_FREE, *_PASSED_OVER, *_PASSED_OVER_IN_STATIC, *_REFUSED, *_REFUSED_IN_STATIC})


def check_dynamic_options(options: Mapping[str, object]) -> list[str]:
    """Returns the warnings. As in onnxruntime, the options of static quantization have no effect."""
    return _check(options, _PASSED_OVER, _REFUSED)


def check_static_options(options: Mapping[str, object]) -> list[str]:
    return _check(options, {**_PASSED_OVER, **_PASSED_OVER_IN_STATIC}, {**_REFUSED, **_REFUSED_IN_STATIC})


def _check(options: Mapping[str, object], passed_over: _Usual, refused: _Usual) -> list[str]:
    def unusual(table: _Usual) -> Collection[str]:
        return [name for name, value in options.items() if name in table and value not in table[name]]

    for name in options:
        if name not in _KNOWN:
            raise Error(f"extra_options has the unknown key {name!r}", f"the keys are {', '.join(_KNOWN)}")
    for name in unusual(refused):
        raise Error(
            f"the extra option {name} = {options[name]!r} is not supported",
            f"leave it out, or give it {refused[name][0]!r}",
        )
    return [
        f"the extra option {name} = {options[name]!r} is not obeyed: the model is as with {passed_over[name][0]!r}"
        for name in unusual(passed_over)
    ]
