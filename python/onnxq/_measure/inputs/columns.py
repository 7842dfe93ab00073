"""Decides which columns of a table are a model's input, and which is its label."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .. import ColumnChoice
from .media_files import media_kind
from .records import BadFile, NoSamples, Row, Text
from .text_files import LONGEST_TEXT

CHAT_NAMES = ("messages", "conversation", "conversations", "chat")
_TEXT_NAMES = (
    *("text", "texts", "sentence", "sentences", "content", "prompt", "input", "review", "comment", "body", "article"),
    *("document", "question", "query", "instruction", "message", "tweet", "caption", "tokens", "phonemes"),
)
_PAIR_NAMES = (
    *(("text", "text_pair"), ("premise", "hypothesis"), ("question", "context"), ("anchor", "positive")),
    *(
        (f"{stem}{one}", f"{stem}{two}")
        for stem in ("text", "sentence", "question")
        for one, two in ("12", ("_1", "_2"), ("_a", "_b"))
    ),
    *((first, second) for first in ("query", "question") for second in ("passage", "document", "sentence", "positive")),
)
_LABEL_NAMES = (
    *("label", "labels", "target", "class", "category", "sentiment", "ner_tags", "tags", "objects", "reference"),
    *("transcript", "transcription", "summary", "highlights", "answer", "answers", "completion", "response", "output"),
    *("score", "relevance"),
)
_MEDIA_NAMES = ("file_name", "filename", "file", "path", "image", "audio")
KNOWN_NAMES = frozenset(
    (*CHAT_NAMES, *_TEXT_NAMES, *_LABEL_NAMES, *_MEDIA_NAMES, *(name for pair in _PAIR_NAMES for name in pair))
)
_ROLES = {"human": "user", "gpt": "assistant"}  # ShareGPT's
_WORD = re.compile(r"[^\W\d_]")
_PROSE = re.compile(r"[^\W\d_]\W*\s+\W*[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{4}")  # some scripts have no spaces


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


@dataclass(frozen=True)
class Columns:
    """Plain names. ``texts`` has one or, for a pair, two."""

    texts: tuple[str, ...] = ()
    media: str | None = None
    label: str | None = None


class Table:
    """The columns of a file's first rows."""

    def __init__(self, head: Iterable[Row]) -> None:
        self._shown: dict[str, str] = {}
        self._cells: dict[str, list[Any]] = {}
        for row in head:
            for key, cell in row.value.items() if isinstance(row.value, dict) else ():
                self._shown.setdefault(plain_name(key), key)
                self._cells.setdefault(plain_name(key), []).extend([] if cell in (None, "") else [cell])

    def choose(self, choice: ColumnChoice, is_file: Callable[[str], bool], note: Callable[[str], None]) -> Columns:
        if not self._shown and not choice.names:
            return Columns()
        inputs = [self._find(name) for name in choice.inputs]
        label = None if choice.label is None else self._find(choice.label)
        free = [name for name in self._shown if name != label]
        media = [name for name in inputs or free if self._holds(name, media_kind)]
        texts = [name for name in inputs or free if name not in media and self._holds(name, _is_text)]
        if inputs:
            chosen = tuple(name for name in inputs if name not in media)
        else:
            chosen = self._known_texts(texts)
            # A column that only tells which file a text came from names none that is here.
            if (
                chosen
                and media
                and not any(not isinstance(cell, str) or is_file(cell) for cell in self._cells[media[0]])
            ):
                media = []
            if not chosen and not media:
                chosen = self._only_text(texts)
            others = [name for name in texts if name not in (*chosen, *_LABEL_NAMES) and self._is_prose(name)]
            if chosen and others:
                note(f"the input is {self._list(chosen)}; --column can choose {self._list(others)}")
        if label is None:
            label = next((name for name in _LABEL_NAMES if name in self._shown and name not in chosen), None)
        if label is None and media and len(chosen) == 1:
            label = chosen[0]  # a transcript or a caption
        return Columns(chosen, media[0] if media else None, label)

    def _find(self, wanted: str) -> str:
        names = list(self._shown)
        if plain_name(wanted) in names:
            return plain_name(wanted)
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        hint = f"its columns are {self._list(names)}" if names else "it has no columns: leave out --column"
        raise NoSamples(f'it has no column "{wanted}"', hint)

    def _holds(self, name: str, test: Callable[[Any], object]) -> bool:
        cells = self._cells[name]
        return 2 * sum(bool(test(cell)) for cell in cells) >= len(cells) > 0

    def _is_prose(self, name: str) -> bool:
        return self._holds(name, lambda cell: isinstance(cell, str) and _PROSE.search(cell))

    def _known_texts(self, texts: list[str]) -> tuple[str, ...]:
        pair = next((pair for pair in _PAIR_NAMES if set(pair) <= set(texts)), ())
        if "text" in self._shown and "text" not in pair and any(isinstance(cell, str) for cell in self._cells["text"]):
            return ("text",)
        chats = [name for name in texts if self._holds(name, _is_chat)]
        known = chats or [name for name in texts if name in _TEXT_NAMES]
        return tuple(known) if len(known) == 1 and (chats or not pair) else pair

    def _only_text(self, texts: list[str]) -> tuple[str, ...]:
        inputs = [name for name in texts if name not in _LABEL_NAMES] or (texts if len(self._shown) == 1 else [])
        likely = [name for name in inputs if name in _TEXT_NAMES or self._is_prose(name)] or inputs
        if len(likely) == 1:
            return (likely[0],)
        if likely:
            hint = "name one with --column NAME, or give that twice for a pair"
            raise NoSamples(f"the input could be any of the columns {self._list(likely)}", hint)
        raise NoSamples(f"none of the columns {self._list(self._shown)} holds an input", "name one with --column NAME")

    def _list(self, names: Iterable[str]) -> str:
        shown = [f'"{self._shown[name][:40]}"' for name in names]
        return ", ".join(shown[:12]) + (f" and {len(shown) - 12} more" if len(shown) > 12 else "")


def text_of(cells: Sequence[Any], place: str, *, is_bare: bool = False) -> Text | None:
    """One cell or a pair as a sample. None if a text is missing."""
    if is_bare and isinstance(cells[0], list) and len(cells[0]) == 2 and _is_words(cells[0]):
        cells = cells[0]
    if any(cell is None or cell == [] or (isinstance(cell, str) and not cell.strip()) for cell in cells):
        return None
    if len(cells) == 1 and _is_chat(cells[0]):
        return Text.chat(tuple(_turn(turn, place) for turn in cells[0]))
    for cell in cells:
        if not isinstance(cell, str) and not _is_words(cell):
            raise BadFile(f"{place} has {repr(cell)[:40]} where a text should be")
    first, *second = (_whole(cell if isinstance(cell, str) else " ".join(cell), place) for cell in cells)
    return Text(first, second[0] if second else None)


def _whole(text: str, place: str) -> str:
    text = text[:LONGEST_TEXT]
    if half := re.search("[\ud800-\udfff]", text):
        raise BadFile(f"{place} has the escape {half[0]!a}, which is half of a character")
    return text


def _is_text(cell: Any) -> bool:
    return bool(_WORD.search(cell)) if isinstance(cell, str) else _is_words(cell) or _is_chat(cell)


def _is_words(cell: Any) -> bool:
    return isinstance(cell, list) and bool(cell) and all(isinstance(word, str) for word in cell)


def _is_chat(cell: Any) -> bool:
    is_list = isinstance(cell, list) and bool(cell)
    return is_list and all(isinstance(turn, dict) and ("role" in turn or "from" in turn) for turn in cell)


def _turn(turn: dict[str, Any], place: str) -> dict[str, Any]:
    role, content = turn.get("role", turn.get("from")), turn.get("content", turn.get("value")) or ""
    if isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        content = "".join(str(part.get("text", "")) for part in content)
    if not isinstance(role, str) or not isinstance(content, str):
        raise BadFile(f"{place} has a message whose role or content is not text")
    extras = {key: value for key, value in turn.items() if key not in ("from", "value") and value is not None}
    return extras | {"role": _ROLES.get(role.lower(), role.lower()), "content": _whole(content, place)}
