"""Quantizes ONNX models for ONNX Runtime and Transformers.js.

The optional dependencies of ``calibrate``, ``tune`` and ``verify`` load with their first call.
"""

from . import _core
from ._calibrate import calibrate
from ._model import Model, Sink, Source
from ._native import inspect, optimize, quantize
from ._tune import tune
from ._verify import verify
from .errors import Error

__version__ = _core.version()
__all__ = ["Error", "Model", "Sink", "Source", "calibrate", "inspect", "optimize", "quantize", "tune", "verify"]
