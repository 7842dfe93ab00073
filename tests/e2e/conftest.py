import pytest

pytest.register_assert_rewrite("harness")

from environment import pytest_collection_modifyitems, pytest_configure  # noqa: E402, F401 (hooks)
