"""Shares the end-to-end tests' harness and graphs, and starts each client once."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
pytest.register_assert_rewrite("harness")

from web_runtime import CLIENTS, Client  # noqa: E402


@pytest.fixture(scope="session")
def clients():
    started = {name: Client(name) for name in CLIENTS}
    yield started
    for client in started.values():
        client.close()
