"""Progress and warnings, on standard error."""

from __future__ import annotations

from .._terminal import tell


def printable(text: str) -> str:
    """Escapes control codes, which names from a stranger's repository may hold."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def say(text: str) -> None:
    tell(printable(text))


def warn(text: str) -> None:
    say(f"warning: {text}")


def first_line(error: BaseException) -> str:
    """Libraries put the cause first and pages of advice after it."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
