"""Selects the tests that suit the installed onnxruntime. The others are deselected, never skipped."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import IS_ORACLE  # noqa: E402 (must follow the registration)


def pytest_configure(config):
    config.addinivalue_line("markers", "oracle: needs onnxruntime 1.20.1, which --compat reproduces")
    config.addinivalue_line("markers", "newest: runs only beside the newest onnxruntime")


def pytest_collection_modifyitems(config, items):
    unsuitable = "newest" if IS_ORACLE else "oracle"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(unsuitable)])
    items[:] = [item for item in items if not item.get_closest_marker(unsuitable)]
