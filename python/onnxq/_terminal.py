"""What the commands written in Python share: progress, errors and exit statuses."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Callable

from ._verify.table import printable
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


def parse_size(name: str, size: int | str) -> int:
    """Reads a size as the native command line does."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size).lower())
    number = 0.0
    if match:
        number = float(match[1]) * (1024 if match[3] else 1000) ** (" kmgt".index(match[2] or " "))
    if number < 1:
        raise Error(f"{name} takes a size such as 80MB or 2GiB, not {size!r}")
    return round(number)


def _complain(error: Error) -> None:
    show_progress("")
    print(f"error: {printable(error.message)}", file=sys.stderr)
    if error.hint:
        print(f"hint:  {printable(error.hint)}", file=sys.stderr)
