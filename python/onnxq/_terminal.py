"""What the commands written in Python share: progress, sizes as text, errors and exit statuses."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
import time
from collections.abc import Callable

from .errors import Error

Progress = Callable[[str, float | None], None]  # what is under way, and the share of it that is done if that is known

BAD_INPUT, WRONG_USAGE, GATE_FAILED = 1, 2, 3
CLOSED_PIPE = 141  # what a shell reports of a program that died of SIGPIPE
_BAR_WIDTH = 24
_SECONDS_BETWEEN_LINES = 15


def run_command(parse: Callable[[], argparse.Namespace], work: Callable[[argparse.Namespace], tuple[str, int]]) -> int:
    """Prints the text that ``work`` returns, and returns its status. An error in ``parse`` is wrong usage."""
    try:
        options = parse()
    except SystemExit as stop:
        return WRONG_USAGE if stop.code else 0
    except Error as error:
        _complain(error)
        return WRONG_USAGE

    try:
        text, status = work(options)
    except Error as error:
        _complain(error)
        return BAD_INPUT
    except OSError as error:
        _complain(Error(str(error)))
        return BAD_INPUT
    finally:
        show_progress("")
    try:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # the reader has seen enough
        return status or CLOSED_PIPE
    except OSError as error:
        _complain(Error(f"standard output cannot be written: {error.strerror}"))
        return status or BAD_INPUT
    return status


def show_progress(text: str, share: float | None = None) -> None:
    if _has_terminal():
        bar = "" if share is None else f"[{'=' * int(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {share:4.0%} "
        tell(f"\r\x1b[K{(bar + printable(text))[:79]}", end="")


class ProgressLog:
    """For a job of minutes: a bar on a terminal, and elsewhere a line for each step and now and then within one."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._step = clock, ""
        self._start = self._last = clock()

    def __call__(self, text: str, share: float | None = None) -> None:
        """What comes before a colon in ``text`` names the step."""
        step, now = text.partition(":")[0], self._clock()
        if _has_terminal():
            show_progress(text, share)
        elif text and (step != self._step or now - self._last >= _SECONDS_BETWEEN_LINES):
            self._step, self._last = step, now
            minutes, seconds = divmod(int(now - self._start), 60)
            tell(f"[{minutes}:{seconds:02}] {printable(text)}{f' ({share:.0%})' if share else ''}")


def warn(texts: list[str]) -> None:
    show_progress("")
    for text in texts:
        tell(f"warning: {printable(text)}")


def tell(text: str, end: str = "\n") -> None:
    """Writes to standard error. A job goes on if nobody reads that any more."""
    if sys.stderr is not None:
        with contextlib.suppress(OSError):
            print(text, end=end, file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Shows control characters, direction overrides and undecodable bytes as escapes."""
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)


def size_text(size: float) -> str:
    unit, name = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (0, "B")) if size >= pair[0])
    return f"{size / unit:.1f} {name}" if unit else f"{size:.0f} B"


def _has_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _complain(error: Error) -> None:
    show_progress("")
    tell(f"error: {printable(error.message)}")
    if error.hint:
        tell(f"hint:  {printable(error.hint)}")
