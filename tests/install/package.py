"""Usage: package.py MODEL.onnx

Installs the package from a git URL and from a wheel, each into an empty environment outside the checkout, and
quantizes MODEL with it. The Python that runs this needs pip.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
CXX_RUNTIME = re.compile(r"(linux-vdso|ld-linux[\w-]*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so[.\d]*")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}
# With the same compiler and the same name for the build folder, ccache finds the objects that `make` compiled.
ENVIRONMENT["CXX"] = re.search(r"^CMAKE_CXX_COMPILER:\w+=(.*)", (ROOT / "build/CMakeCache.txt").read_text(), re.M)[1]
ENVIRONMENT["SKBUILD_BUILD_DIR"] = "build"

USE_THE_API = """
import onnxq, onnxq.compat
onnxq.compat.quantize_dynamic("model.onnx", "dynamic.onnx")
for path in "dynamic.onnx", onnxq.quantize("model.onnx", modes="q4")["models"][0]["variants"][0]["path"]:
    assert onnxq.inspect(path)["quantized_operators"], path
"""


def run(*command, cwd, status=0):
    result = subprocess.run(command, cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert result.returncode == status, f"{command} exited {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def commit_working_tree(folder):
    """A repository of the checkout as it is now, so that uncommitted changes are tested too."""
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", *settings, "commit", "-m", "Snapshot", cwd=folder)


def check_libraries(module):
    """All that the module loads is the C++ runtime, or lies beside it."""
    for line in run("ldd", module, cwd=module.parent).stdout.splitlines():
        name, _, place = line.strip().partition(" => ")
        if not CXX_RUNTIME.fullmatch(Path(name.split()[0]).name):
            assert place.startswith(f"{module.parent}/"), f"the package needs a system library: {line}"


def check_install(requirement, folder, model):
    venv.create(folder / "venv")
    python, command = folder / "venv/bin/python", folder / "venv/bin/onnxq"
    run(*PIP, "--python", python, "install", requirement, cwd=folder)
    installed = json.loads(run(*PIP[:3], "--python", python, "list", "--format=json", cwd=folder).stdout)
    assert [package["name"] for package in installed] == ["onnxq"]
    assert run(command, "--version", cwd=folder).stdout.split()[:2] == ["onnxq", installed[0]["version"]]
    (module,) = folder.glob("venv/lib/*/site-packages/onnxq/_core.*.so")
    check_libraries(module)

    shutil.copy(model, folder / "model.onnx")
    run(command, "quantize", "model.onnx", "-o", "out", cwd=folder)
    run(ROOT / "build/onnxq", "quantize", "model.onnx", "-o", "native", cwd=folder)
    ours, native = ({file.name: file.read_bytes() for file in (folder / name).iterdir()} for name in ("out", "native"))
    assert ours == native and "model_quantized.onnx" in ours
    run(python, "-c", USE_THE_API, cwd=folder)
    assert "[verify]" in run(command, "verify", "model.onnx", cwd=folder, status=1).stderr
    assert "[hub]" in run(command, "convert", "some/model", "-o", "converted", cwd=folder, status=1).stderr
    print(f"{requirement}: installs alone, and writes the native program's bytes")


def main():
    model = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary).resolve()
        source = work / "source"
        commit_working_tree(source)
        check_install(f"git+{source.as_uri()}", work / "git", model)

        run(*PIP, "wheel", "--no-deps", "--wheel-dir", work, source, cwd=work)
        shutil.rmtree(source)
        (wheel,) = work.glob("onnxq-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            names = {Path(name).name for name in archive.namelist()}
        assert {"py.typed", "_core.pyi", "LICENSE", "THIRD_PARTY_LICENSES"} <= names
        check_install(wheel, work / "wheel", model)


if __name__ == "__main__":
    main()
