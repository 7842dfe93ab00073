"""The ``onnxq`` command. The verbs that run or download models are written in Python; the native code does the rest."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys
from typing import NoReturn

from . import _core
from ._calibrator import Calibrator
from ._terminal import CLOSED_PIPE, show_progress

_INTERRUPTED = 130
_PYTHON_VERBS = ("verify", "convert", "calibrate", "tune")


def main(argv: list[str]) -> int:
    """Runs the command on the arguments after the program's name, and returns its exit status."""
    if argv and argv[0] in _PYTHON_VERBS:
        return int(importlib.import_module(f"._{argv[0]}.command", __package__).main(argv[1:]))
    with Calibrator(show_progress) as calibrator:
        return _core.main(argv, calibrator)


def run() -> NoReturn:
    """The whole program. It treats signals and limits as the native one does."""
    received: list[int] = []

    def cancel(number: int, _frame: object) -> NoReturn:
        received.append(number)
        signal.signal(number, signal.SIG_DFL)  # A second signal kills at once.
        raise KeyboardInterrupt

    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, cancel)
    _allow_many_open_files()
    # Else numpy's idle threads spin while ONNX Runtime wants their cores. It is read when numpy loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

    try:
        status = main(sys.argv[1:])
    except KeyboardInterrupt:
        status = _INTERRUPTED
    except BrokenPipeError:
        status = CLOSED_PIPE
    _drop_unwritable_output()
    if received:
        # A shell stops a script or a loop only if the command died of the signal.
        signal.raise_signal(received[0])
    sys.exit(status)


def _drop_unwritable_output() -> None:
    """Else Python tries it again as it exits, complains, and changes the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _allow_many_open_files() -> None:
    """A model may keep each weight in a file of its own, and all of them are open while it is written."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 1 << 20 if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
