"""Pytest hooks that fit the tests to the installed onnxruntime and to the way they were started."""

import signal

from harness import IS_ORACLE


def pytest_configure(config):
    config.addinivalue_line("markers", "oracle: needs onnxruntime 1.20.1, which --compat reproduces")
    config.addinivalue_line("markers", "newest: runs only beside the newest onnxruntime")
    # A shell's background job ignores SIGINT, and the programs under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """The tests of the other onnxruntime are deselected, never skipped."""
    unsuitable = "newest" if IS_ORACLE else "oracle"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(unsuitable)])
    items[:] = [item for item in items if not item.get_closest_marker(unsuitable)]
