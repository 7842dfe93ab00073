"""What the commands written in Python share: progress, sizes as text, errors and exit statuses."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable

from .errors import Error

Progress = Callable[[str, float | None], None]  # what is under way, and the share of it that is done if that is known

BAD_INPUT, WRONG_USAGE, GATE_FAILED = 1, 2, 3
_BAR_WIDTH = 24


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
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return status


def show_progress(text: str, share: float | None = None) -> None:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return
    bar = "" if share is None else f"[{'=' * int(share * _BAR_WIDTH):<{_BAR_WIDTH}}] {share:4.0%} "
    print(f"\r\x1b[K{(bar + printable(text))[:79]}", end="", file=sys.stderr, flush=True)


def warn(texts: list[str]) -> None:
    show_progress("")
    for text in texts:
        print(f"warning: {printable(text)}", file=sys.stderr)


def printable(text: str) -> str:
    """Shows control characters, direction overrides and undecodable bytes as escapes."""
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)


def size_text(size: float) -> str:
    unit, name = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (0, "B")) if size >= pair[0])
    return f"{size / unit:.1f} {name}" if unit else f"{size:.0f} B"


def _complain(error: Error) -> None:
    show_progress("")
    print(f"error: {printable(error.message)}", file=sys.stderr)
    if error.hint:
        print(f"hint:  {printable(error.hint)}", file=sys.stderr)
