"""Sessions whose models are loaded in other processes."""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ...reports import InspectReport
from ..layers import Tap
from ..runtime import VERSION, DeferredSession, Input, RunError, Tensors
from .wire import Message, receive, send

# A process that held a larger model may not hand its memory back, so it is not used again.
_SMALL_MODEL_BYTES = 8 << 20
_QUOTED_CHARACTERS = 300


class _Failure(Exception):
    """Why a request got no result."""


class _Process:
    def __init__(self, command: Sequence[str]) -> None:
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115 (closed in end)
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._printed)
        self.is_sound = True

    def ask(self, request: Message, tensors: Tensors, patience: float | None) -> tuple[Message, Tensors]:
        assert self._process.stdin and self._process.stdout
        expired = threading.Event()

        def give_up() -> None:
            expired.set()
            self._process.kill()

        timer = threading.Timer(patience or 0, give_up)
        self.is_sound = False  # until a good reply has come whole
        try:
            if patience:
                timer.start()
            send(self._process.stdin, request, tensors)
            reply, outputs = receive(self._process.stdout)
        except (EOFError, OSError):
            status = self._process.wait()
            raise _Failure(f"no result after {patience:.0f} s" if expired.is_set() else self._death(status)) from None
        except ValueError as error:
            raise _Failure(f"the runtime's answer is garbled: {error}") from None
        finally:
            timer.cancel()
        if "error" in reply:
            raise _Failure(reply["error"])
        self.is_sound = True
        return reply, outputs

    def end(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError), self._printed, self._process:
            pass  # closes the pipes, and waits

    def _death(self, status: int) -> str:
        self._printed.seek(0)
        words = " ".join(self._printed.read().decode(errors="replace").split())[-_QUOTED_CHARACTERS:]
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        if cause == "Killed":
            cause += ", perhaps for lack of memory"
        return f"the runtime crashed ({cause}){f': {words}' if words else ''}"


class Runtime:
    """Starts the processes of one runtime. ``close`` ends them all."""

    def __init__(self, name: str, command: Sequence[str], threads: int = 0) -> None:
        self.name, self.threads, self._command = name, threads, command
        self._sessions: list[ApartSession] = []
        self._idle: list[_Process] = []

    @classmethod
    def of_python(cls, threads: int) -> Runtime:
        program = f"import sys; sys.path[:] = sys.argv[1:]; from {__package__}.serve import main; main()"
        return cls(f"onnxruntime {VERSION}", [sys.executable, "-c", program, *map(str, sys.path)], threads)

    def open(self, path: Path, report: InspectReport | None = None) -> ApartSession:
        self._sessions.append(ApartSession(path, self, report))
        return self._sessions[-1]

    def greet(self, patience: float) -> Message:
        """What the runtime says of itself. Raises ``RunError`` if it does not start."""
        self._idle.append(self.take())
        try:
            return self._idle[-1].ask({"do": "greet"}, {}, patience)[0]
        except _Failure as failure:
            self._idle.pop().end()
            raise RunError(f"{self.name} does not start: {failure}") from None

    def take(self) -> _Process:
        return self._idle.pop() if self._idle else _Process(self._command)

    def give_back(self, process: _Process, model_bytes: int) -> None:
        if process.is_sound and model_bytes < _SMALL_MODEL_BYTES:
            with contextlib.suppress(_Failure):
                process.ask({"do": "unload"}, {}, None)
                self._idle.append(process)
                return
        process.end()

    def unload_all(self) -> None:
        for session in self._sessions:
            session.close()

    def close(self) -> None:
        self.unload_all()
        while self._idle:
            self._idle.pop().end()


class ApartSession(DeferredSession):
    """Loads its model with the first run, and again with the first after ``close``. Its outputs are read-only."""

    def __init__(self, path: Path, runtime: Runtime, report: InspectReport | None = None) -> None:
        super().__init__(path, runtime.threads, report)
        self._runtime, self._file = runtime, path
        self._process: _Process | None = None
        self._last: dict[str, Tensors] = {}
        self.patience: float | None = None  # the seconds that loading, or one run, may take
        self.load_seconds = 0.0
        self.busy_seconds = 0.0  # in all runs so far, without the time that tensors take to travel

    def tapped(self, file: Path, taps: Iterable[Tap]) -> ApartSession:
        """The session of a copy of this model with taps. Errors still name the original."""
        session = self._runtime.open(self.path, self.report)
        session._file, session.patience = file, self.patience
        for tap in taps:
            session.inputs[tap.input] = Input(tap.input, np.dtype(np.float32), (), ())
            session.outputs.append(tap.output)
        return session

    def __call__(self, feed: Tensors, outputs: Sequence[str] | None = None) -> Tensors:
        process = self._process or self._load()
        known = {id(value): (side, name) for side, tensors in self._last.items() for name, value in tensors.items()}
        try:
            typed = {name: np.asarray(feed[name], spec.dtype) for name, spec in self.inputs.items() if name in feed}
            reuse = {name: known[id(value)] for name, value in typed.items() if id(value) in known}
            request = {"do": "run", "outputs": self.outputs if outputs is None else list(outputs), "reuse": reuse}
            self._last = {"feed": typed}
            reply, results = process.ask(request, {k: v for k, v in typed.items() if k not in reuse}, self.patience)
        except (_Failure, TypeError, ValueError) as failure:
            hint = "if the inputs do not suit the model, give your own in an .npz file with --data"
            raise self._failed("does not run", failure, hint) from None
        self._last["outputs"] = dict(results)
        self.busy_seconds += reply["seconds"]
        return results

    def close(self) -> None:
        process, self._process, self._last = self._process, None, {}
        if process:
            self._runtime.give_back(process, self.report["bytes"])

    def _load(self) -> _Process:
        self._process = self._runtime.take()
        request = {
            "do": "load",
            "file": str(self._file),
            "dataFiles": self.report["data_files"],
            "threads": self._threads,
            "frugal": self._file != self.path,
        }
        try:
            self.load_seconds = self._process.ask(request, {}, self.patience)[0]["seconds"]
        except _Failure as failure:
            hint = "check that it is a complete ONNX model, or try a newer onnxruntime"
            raise self._failed(f"does not load in {self._runtime.name}", failure, hint) from None
        return self._process

    def _failed(self, what: str, failure: Exception, hint: str) -> RunError:
        self.close()
        return RunError(f"{self.path} {what}: {self._reason(failure)}", hint)
