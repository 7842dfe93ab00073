"""The unit tests, on each platform that runs here."""

import re

import pytest
from machines import CROSS, RUNNABLE, executable


@pytest.mark.parametrize("platform", RUNNABLE)
def test_the_unit_tests_pass(platform):
    printed = executable(platform, CROSS / platform, "onnxq_tests").run("--gtest_brief=1").stdout.decode()
    assert int(re.search(r"\[  PASSED  \] (\d+)", printed)[1]) > 100 and "SKIPPED" not in printed


@pytest.mark.parametrize("platform", RUNNABLE)
def test_the_kernels_have_vectors(platform, unpacked):
    targets = re.search(rb"^simd: (.+)$", unpacked(platform).run("--version").stdout, re.MULTILINE)[1].split()
    assert (b"NEON" if platform == "linux-aarch64" else b"SSE4") in targets
