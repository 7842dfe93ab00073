"""The archives and the wheels, as their users get them."""

import json
import re
import subprocess
import zipfile

import harness
import pytest
from harness import contents, save
from machines import CROSS, PLATFORMS, Program, packed
from test_golden import decoder

WHEELS = {
    "linux-x86_64": ("manylinux_2_17_x86_64", "ELF 64-bit .* x86-64"),
    "linux-aarch64": ("manylinux_2_17_aarch64", "ELF 64-bit .* aarch64"),
    "windows-x86_64": ("win_amd64", r"PE32\+ .* x86-64"),
    "macos-arm64": ("macosx_11_0_arm64", "Mach-O 64-bit arm64"),
}


def printed(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def module_of(platform, folder):
    with zipfile.ZipFile(packed(f"onnxq-*-cp312-abi3-{WHEELS[platform][0]}.whl")) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith((".so", ".pyd")))
        return wheel.extract(name, folder)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_files_are_for_their_platform(platform, unpacked, tmp_path):
    for path in unpacked(platform).path, module_of(platform, tmp_path):
        assert re.match(WHEELS[platform][1], printed("file", "--brief", path))


@pytest.mark.parametrize("platform", [platform for platform in PLATFORMS if platform.startswith("linux")])
def test_linux_needs_only_glibc_2_17(platform, unpacked, tmp_path):
    for path in unpacked(platform).path, module_of(platform, tmp_path):
        facts = printed("readelf", "--dynamic", "--version-info", path)
        assert 0 < max(map(int, re.findall(r"GLIBC_2\.(\d+)", facts))) <= 17
        needed = set(re.findall(r"Shared library: \[(lib\w+|ld)", facts))
        assert "libc" in needed and needed <= {"libc", "libm", "libpthread", "libdl", "librt", "ld"}


def test_the_stable_wheel_is_small_and_verifies(installed, tmp_path):
    assert int(printed("du", "-sb", installed.path.parents[1]).split()[0]) < 300e6
    model = save(decoder(), tmp_path / "wheel")
    installed.run("quantize", model)
    harness.run("quantize", save(decoder(), tmp_path / "native"))
    assert contents(tmp_path / "wheel") == contents(tmp_path / "native")
    installed.run("verify", model, model.with_stem("model_fp16"), "--max-kl", "0.01")


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12"])
def test_each_older_python_has_a_wheel(version, tmp_path):
    Program("linux-x86_64", CROSS / f"pythons/linux-x86_64/{version}/bin/python").run("-m", "venv", tmp_path / "venv")
    wheel = packed(f"onnxq-*-cp{version.replace('.', '')}-*-manylinux*_x86_64.whl")
    Program("linux-x86_64", tmp_path / "venv/bin/pip").run("install", "--no-index", wheel)
    command = Program("linux-x86_64", tmp_path / "venv/bin/onnxq")
    command.run("quantize", save(decoder(), tmp_path), "--modes", "q4")
    assert json.loads(command.run("inspect", tmp_path / "model_q4.onnx", "--json").stdout)["quantized_operators"]
