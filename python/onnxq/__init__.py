"""Quantizes ONNX models for ONNX Runtime and Transformers.js."""

from . import _core
from ._native import inspect, quantize
from ._verify import verify  # Its optional dependencies load with the first call.
from .errors import Error

__version__ = _core.version()
__all__ = ["Error", "inspect", "quantize", "verify"]
