"""The exception that onnxq raises for bad input."""

from __future__ import annotations


class Error(Exception):
    """Bad input or an I/O failure. ``message`` says what was found where, ``hint`` what to do about it."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message
