import functools
import shutil
import sys
import time

import pytest
from machines import CROSS, ROOT, Program, executable, packed

sys.path.append(str(ROOT / "tests/convert"))
pytest.register_assert_rewrite("harness")


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """Gives a platform's program, out of its archive."""

    @functools.cache
    def unpack(platform):
        folder = tmp_path_factory.mktemp(platform)
        shutil.unpack_archive(packed(f"onnxq-*-{platform}.*"), folder)
        (inner,) = folder.iterdir()
        return executable(platform, inner, "onnxq")

    return unpack


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The command of the stable wheel with the extra verify, on Python 3.14 with no compiler in reach."""
    folder = tmp_path_factory.mktemp("wheel")
    Program("linux-x86_64", CROSS / "python3.14/bin/python").run("-m", "venv", folder)
    wheel = packed("onnxq-*-abi3-manylinux*_x86_64.whl")
    start = time.monotonic()
    pip = Program("linux-x86_64", folder / "bin/pip")
    pip.run("install", "--only-binary", ":all:", f"{wheel}[verify]", env={"PATH": str(folder / "bin")})
    print(f"{wheel.name} was installed in {time.monotonic() - start:.0f} s")
    return Program("linux-x86_64", folder / "bin/onnxq")
