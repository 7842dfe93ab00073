"""The items of a user's data, whatever file they were saved in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..runtime import Array


@dataclass(frozen=True)
class Text:
    """One text, a pair such as a query and a passage, or a chat, whose ``first`` is then its turns as plain text."""

    first: str
    second: str | None = None
    messages: tuple[dict[str, Any], ...] = ()

    def __str__(self) -> str:
        return self.first if self.second is None else f"{self.first} | {self.second}"

    @staticmethod
    def chat(messages: tuple[dict[str, Any], ...]) -> Text:
        return Text("\n".join(f"{turn['role']}: {turn['content']}" for turn in messages), messages=messages)

    @property
    def reply(self) -> str | None:
        """The assistant's turn that closes a chat."""
        has_one = len(self.messages) > 1 and self.messages[-1]["role"] == "assistant"
        return self.messages[-1]["content"] if has_one else None

    def prompt(self) -> Text:
        return self if self.reply is None else Text.chat(self.messages[:-1])


@dataclass(frozen=True)
class Clip:
    wave: Array  # mono
    rate: int


@dataclass(frozen=True)
class Record:
    """What the data says about an item."""

    where: str  # such as "reviews.csv, line 3", relative to the data's folder
    label: Any = None  # as saved: a class, a number, a reference text, tags or boxes
    folder: str = ""  # the subfolder of a picture or a clip, which may name its class
    fields: Mapping[str, Any] = field(default_factory=dict)  # the other columns of its row


@dataclass(frozen=True)
class Row:
    """An entry of a table or a list: a dict by column, or a bare value."""

    place: str  # such as "line 3"
    value: Any


class BadFile(ValueError):
    """What is wrong with a file, without its name, and what to do about it."""

    def __init__(self, message: str, hint: str = "repair the file or leave it out of --data") -> None:
        super().__init__(message)
        self.hint = hint


class NoSamples(BadFile):
    """A sound file in which no column is clearly the input. In a folder, it may be there for another purpose."""
