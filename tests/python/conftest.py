"""Shares the end-to-end tests' harness and graphs."""

import sys
from pathlib import Path

import onnxruntime
import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "e2e"))
pytest.register_assert_rewrite("harness", "test_compat_oracle")

# `make test-oracle` runs this file.
collect_ignore = [] if onnxruntime.__version__ == "1.20.1" else ["test_quantize_dynamic_oracle.py"]


def pytest_configure(config):
    config.addinivalue_line("markers", "oracle: needs onnxruntime 1.20.1")
