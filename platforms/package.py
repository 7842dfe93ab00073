"""Usage: package.py BUILD_FOLDER OUTPUT_FOLDER

Packs what was built for one platform: the program as an archive, and each extension module as a wheel.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import ziglang  # type: ignore[import-not-found]
from scikit_build_core.build import build_wheel  # type: ignore[import-not-found]

ROOT = Path(__file__).resolve().parents[1]


def runtime_licenses(is_windows: bool) -> dict[str, Path]:
    """Those of the toolchain's libraries that are linked in, by the name that they get in a package."""
    zig = Path(ziglang.__path__[0])
    licenses = {"LICENSE.zig": zig / "LICENSE", "LICENSE.libc++": zig / "lib/libcxx/LICENSE.TXT"}
    return licenses | ({"LICENSE.mingw-w64": zig / "lib/libc/mingw/COPYING"} if is_windows else {})


def pack_wheel(module: Path, licenses: dict[str, Path], output: Path) -> Path:
    """The module's folder is named after the wheel's tag."""
    files = {module.name: module} | {f"licenses/{name}": path for name, path in licenses.items()}
    os.environ["SKBUILD_WHEEL_FORCE_INCLUDE"] = ";".join(f"{path}=onnxq/{name}" for name, path in files.items())
    settings: dict[str, list[str] | str] = {"wheel.cmake": "false", "wheel.platlib": "true"}
    return Path(output, build_wheel(str(output), settings | {"wheel.tags": [module.parent.name]}))


def pack_program(program: Path, name: str, licenses: dict[str, Path], output: Path) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        for path in program, ROOT / "LICENSE", ROOT / "python/THIRD_PARTY_LICENSES":
            shutil.copy(path, folder)
        for license_name, path in licenses.items():
            shutil.copy(path, folder / license_name)
        form = "zip" if program.suffix == ".exe" else "gztar"
        return Path(shutil.make_archive(str(output / name), form, scratch, name))


def main(build: Path, output: Path) -> None:
    os.chdir(ROOT)  # A build backend reads the project in the current folder.
    output.mkdir(exist_ok=True)
    is_windows = build.name.startswith("windows")
    licenses = runtime_licenses(is_windows)
    modules = sorted(build.glob("modules/*/_core.pyd" if is_windows else "modules/*/_core*.so"))
    wheels = [pack_wheel(module, licenses, output) for module in modules]
    version = wheels[0].name.split("-")[1]
    program = build / ("onnxq.exe" if is_windows else "onnxq")
    for path in pack_program(program, f"onnxq-{version}-{build.name}", licenses, output), *wheels:
        print(f"{path}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve())
