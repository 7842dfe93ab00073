"""Runs what `make dist` packed for other platforms."""

import functools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CROSS = ROOT / "build/platforms"
DIST = ROOT / "dist"
PLATFORMS = os.environ["ONNXQ_PLATFORMS"].split()
WINDOWS = "windows-x86_64"

# The Arm processor is one of the oldest, so that a newer instruction shows.
EMULATORS = {
    "linux-x86_64": [],
    "linux-aarch64": ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"],
    WINDOWS: ["wine"],
}
RUNNABLE = [platform for platform in PLATFORMS if platform in EMULATORS]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
    "LC_ALL": "C.UTF-8",
    "WINEPREFIX": str(CROSS / "wine"),
    "WINEDEBUG": "-all",
    "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
}


@functools.cache
def start_wine():
    """Its services would otherwise start with each program, and hold that program's pipes open for seconds."""
    (CROSS / "wine").mkdir(exist_ok=True)
    quiet = {"env": ENVIRONMENT, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(["wineserver", "-p60"], check=False, **quiet)  # It fails if it is running.
    subprocess.run(["wine", "wineboot"], check=True, **quiet)


@dataclass(frozen=True)
class Program:
    platform: str
    path: Path

    def command(self, *arguments):
        if self.platform == WINDOWS:
            start_wine()
        return [*EMULATORS[self.platform], str(self.path), *map(str, arguments)]

    def run(self, *arguments, cwd=None, status=0, env=None):
        result = subprocess.run(
            self.command(*arguments),
            cwd=cwd,
            env=ENVIRONMENT | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=1800,
            check=False,
        )
        assert result.returncode == status, (result.stdout + result.stderr).decode(errors="replace")
        return result


def executable(platform, folder, name):
    return Program(platform, folder / (f"{name}.exe" if platform == WINDOWS else name))


def packed(pattern):
    """The newest file in dist/ that matches."""
    return max(DIST.glob(pattern), key=lambda path: path.stat().st_mtime)
