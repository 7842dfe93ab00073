"""The process that runs models in Python's ONNX Runtime. wire.py lists the requests."""

from __future__ import annotations

import sys
import time
from pathlib import Path

from ..runtime import RunError, Session, Tensors
from .wire import Message, receive, send


class _Server:
    def __init__(self) -> None:
        self._session: Session | None = None
        self._last: dict[str, Tensors] = {}

    def answer(self, request: Message, feed: Tensors) -> tuple[Message, Tensors]:
        if request["do"] == "run" and self._session:
            feed |= {name: self._last[side][source] for name, (side, source) in request["reuse"].items()}
            self._last = {"feed": feed}
            start = time.perf_counter()
            self._last["outputs"] = self._session(feed, request["outputs"])
            return {"seconds": time.perf_counter() - start}, self._last["outputs"]
        self._session, self._last = None, {}
        if request["do"] == "load":
            file = Path(request["file"])
            self._session = Session(file, request["threads"], frugal=request["frugal"])
            return {"seconds": self._session.load_seconds}, {}
        return {}, {}


def main() -> None:
    server = _Server()
    with open(sys.stdout.fileno(), "wb", closefd=False) as replies:  # sys.stdout may be raw, and write only a part
        while True:
            try:
                send(replies, *server.answer(*receive(sys.stdin.buffer)))
            except RunError as error:
                send(replies, {"error": str(error.__cause__ or error.message).strip()}, {})
            except EOFError:
                return
