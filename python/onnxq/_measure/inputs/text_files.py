"""Text files as streams, so that a sample of a large file costs no more than its start."""

from __future__ import annotations

import contextlib
import io
import itertools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from .. import require
from .records import BadFile, Row

LONGEST_TEXT = 20_000  # characters; far more than the tokens that a sample keeps
LONGEST_ROW = 16_000_000
_CHUNK = 1 << 16
_LAYOUT_LINES = 500  # what shows whether a file has paragraphs
_TITLE_LINES = 3
_SENTENCE_END = re.compile(r"[.!?\u2026\u3002\uff01\uff1f][\"'\u201d\u2019\u00bb)\]]*$")

Block = list[tuple[int, str]]  # lines between empty ones, with their numbers


class _Utf8(io.RawIOBase):
    def __init__(self, texts: Iterator[str]) -> None:
        self._texts, self._waiting = texts, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._waiting = self._waiting or next(self._texts, "").encode()
        if b"\0" in self._waiting:
            raise BadFile("it holds NUL characters, so it is not text", "save it as UTF-8")
        count = min(len(buffer), len(self._waiting))
        buffer[:count], self._waiting = self._waiting[:count], self._waiting[count:]
        return count


@contextlib.contextmanager
def open_utf8(file: Path) -> Iterator[BinaryIO]:
    """The file's text, decoded as the Encoding Standard says, as a stream of UTF-8."""
    require("webencodings")
    import webencodings

    with file.open("rb") as stream:
        try:
            texts, _ = webencodings.iter_decode(iter(lambda: stream.read(_CHUNK), b""), "utf-8", "strict")
            yield io.BufferedReader(_Utf8(texts))
        except UnicodeDecodeError as error:
            near = bytes(error.object[max(error.start - 20, 0) : error.end + 10])
            raise BadFile(f"it is not {error.encoding.upper()} near {repr(near)[1:]}", "save it as UTF-8") from error


def lines_of(file: Path, *, cut: bool = False) -> Iterator[str]:
    """Lines that ended in LF, CR or both end in LF. One that is too long is an error, or with ``cut`` loses its end."""
    longest = LONGEST_TEXT if cut else LONGEST_ROW
    with open_utf8(file) as stream, io.TextIOWrapper(stream, "utf-8") as text:
        for number, line in enumerate(iter(lambda: text.readline(longest), ""), 1):
            rest = line
            while len(rest) == longest and not rest.endswith("\n"):
                if not cut:
                    raise BadFile(f"line {number} has more than {longest:,} characters", "give each sample a line")
                rest = text.readline(longest)
            yield line


def plain_rows(file: Path, note: Callable[[str], None]) -> Iterator[Row]:
    """A row for each paragraph, or for each line where empty lines do not divide the file into paragraphs."""
    lines = enumerate((line.strip() for line in lines_of(file, cut=True)), 1)
    head = list(itertools.islice(itertools.dropwhile(_is_empty, lines), _LAYOUT_LINES))
    blocks = [list(block) for empty, block in itertools.groupby(head, _is_empty) if not empty]
    if _has_title(blocks):
        title = blocks.pop(0)
        head = head[len(title) :]
        note(f'"{title[0][1][:60]}" was taken for a title, and left out')
    body = itertools.chain(head, lines)
    wrapped = _is_wrapped(blocks)
    count = sum(map(len, blocks))
    is_prose = wrapped and 2 * sum(bool(_SENTENCE_END.search(block[-1][1])) for block in blocks) >= len(blocks)
    # A few empty lines in a long list are strays.
    if len(blocks) > 1 and (is_prose or ((wrapped or len(blocks) > 3) and count <= 10 * len(blocks))):
        if not is_prose and count > len(blocks) * (2 if wrapped else 1):
            note("each paragraph is a sample; to make each line one, remove the empty lines")
        yield from (_paragraph(block) for empty, block in itertools.groupby(body, _is_empty) if not empty)
    else:
        if 1 < len(blocks) < count:
            note("each line is a sample, as the few empty lines do not seem to divide paragraphs")
        yield from (Row(f"line {number}", line) for number, line in body if line)


def _is_empty(line: tuple[int, str]) -> bool:
    return not line[1]


def _paragraph(lines: Iterator[tuple[int, str]]) -> Row:
    number, text = next(lines)
    while len(text) < LONGEST_TEXT and (line := next(lines, None)):
        text += f" {line[1]}"
    return Row(f"line {number}", text)


def _has_title(blocks: list[Block]) -> bool:
    if len(blocks) < 2 or len(blocks[0]) > _TITLE_LINES:
        return False
    first, rest = blocks[0], blocks[1:]
    if len(rest) == 1 and len(rest[0]) > len(first):
        return len(first) == 1 or not _is_wrapped(blocks)
    return not _SENTENCE_END.search(first[-1][1]) and all(
        _SENTENCE_END.search(block[-1][1]) for block in rest[:-1] or rest
    )


def _is_wrapped(blocks: list[Block]) -> bool:
    """Whether most line breaks fall within a sentence, where the next word would not have fitted."""
    breaks = [(line, after) for block in blocks for (_, line), (_, after) in itertools.pairwise(block)]
    width = max((len(line) for line, _ in breaks), default=0)
    forced = sum(
        not _SENTENCE_END.search(line) and len(line) + 1 + len(after.split()[0]) > 0.9 * width for line, after in breaks
    )
    return 2 * forced > len(breaks)
