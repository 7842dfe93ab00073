"""Shares the end-to-end tests' harness and graphs."""

import sys
from pathlib import Path

import onnxruntime
import pytest

TESTS = Path(__file__).resolve().parents[1]
sys.path.append(str(TESTS / "e2e"))
pytest.register_assert_rewrite("harness", "test_compat_oracle", "test_cases", "test_api")

from environment import pytest_collection_modifyitems, pytest_configure  # noqa: E402, F401 (hooks)

# `make test-oracle` runs these files.
collect_ignore = (
    [] if onnxruntime.__version__ == "1.20.1" else ["test_quantize_dynamic_oracle.py", "test_calibrate_oracle.py"]
)
