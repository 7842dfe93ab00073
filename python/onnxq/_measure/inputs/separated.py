"""CSV and TSV as spreadsheets and scripts save them: any separator, with or without a header, or a title above it."""

from __future__ import annotations

import copy
import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from .columns import plain_name
from .records import BadFile, Row
from .text_files import LONGEST_ROW, lines_of

_HEAD_ROWS, _TITLE_ROWS = 50, 10
_WHOLE_LINE = "\x1f"  # as a separator, for a table of one column
_NAME = re.compile(r"[^.!?]{1,40}|\S{1,60}\w")
_NUMBER = re.compile(r"[-+]?[\d.,]+")

Cells = tuple[int, list[str]]  # with the line that they begin on


class _BadQuotes(BadFile):
    """Of a file that may be sound in another dialect."""


@dataclass(frozen=True)
class _Dialect:
    separator: str
    quoted: bool = True
    spaced: bool = False  # a space follows each separator

    def rows(self, lines: Iterator[str]) -> Iterator[Cells]:
        """Without the empty ones."""
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=self.separator, quoting=quoting, skipinitialspace=self.spaced, strict=True)
        start = 1
        try:
            for cells in reader:
                if "".join(cells).strip():
                    yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            hint = 'put a cell that has quotes in quotes, and double those in it: "a ""b"" c"'
            raise _BadQuotes(f"line {start} has quotes that do not match ({error})", hint) from error


_DIALECTS = (
    *(_Dialect(separator) for separator in "\t,;|"),
    *(_Dialect(separator, spaced=True) for separator in ",;"),
    _Dialect("\t", quoted=False),
    _Dialect(_WHOLE_LINE),
    _Dialect(_WHOLE_LINE, quoted=False),
)


@dataclass(frozen=True)
class _Layout:
    dialect: _Dialect
    titles: int  # rows above the table
    header: list[str] | None
    width: int
    merit: tuple[float, ...]


def separated_rows(file: Path, known: Collection[str], note: Callable[[str], None]) -> Iterator[Row]:
    """``known`` are plain names that mark a header. Without a header, the columns are called 1, 2 and so on."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    (lines,) = itertools.tee(lines_of(file), 1)
    layouts = [layout for dialect in _DIALECTS for layout in _layouts(dialect, copy.copy(lines), known)]
    if not layouts:
        return
    layout = max(layouts, key=lambda layout: layout.merit)
    if layout.header is None:
        note("no row looks like a header, so the first is a sample too")
    names = _distinct(layout.header or [""] * layout.width)
    for line, raw in itertools.islice(layout.dialect.rows(lines), layout.titles, None):
        cells = _stripped(raw)
        if any(cells[layout.width :]):
            raise BadFile(
                f"line {line} has {len(cells)} cells, and the table has {layout.width} columns",
                f"put quotes around a cell that holds {layout.dialect.separator!r}",
            )
        if cells != layout.header:
            yield Row(f"line {line}", dict(zip(names, cells, strict=False)))


def _layouts(dialect: _Dialect, lines: Iterator[str], known: Collection[str]) -> Iterator[_Layout]:
    """The ways to read the file's start in this dialect."""
    head: list[list[str]] = []
    is_sound = True
    try:
        head.extend(cells for _, cells in itertools.islice(dialect.rows(lines), _HEAD_ROWS))
    except _BadQuotes:
        is_sound = False
    if dialect.separator == _WHOLE_LINE and any(len(cells) > 1 for cells in head):
        return
    for titles, raw in enumerate(head[:_TITLE_ROWS]):
        cells, width = _stripped(raw), len(raw)
        below = [row for row in map(_stripped, head[titles + 1 :]) if row != cells]
        if (width == 1) != (dialect.separator == _WHOLE_LINE):
            continue
        has_known = any(plain_name(cell) in known for cell in cells) and _is_header(cells, below)
        misfits = sum(len(row) != width for row in below)
        fit = 1 - misfits / len(below) if below else float(titles == 0)
        if width == 1 and titles > 0 and not has_known:
            continue
        if width > 1 and not has_known:
            # Commas in sentences are no separators, and a title may be padded to the table's width.
            has_spaces = dialect.spaced or all(row[1].startswith(" ") for row in head[titles:] if len(row) > 1)
            is_regular = is_sound and (fit >= 0.9 or (misfits == 1 and fit > 0.7))
            if not is_regular or sum(map(bool, cells)) < 2 or (has_spaces and not _has_plain_column(below, width)):
                continue
        # A lone known name may be the title of a wider table, or a sample of a list.
        is_header = has_known or (width > 1 and _is_header(cells, below))
        merit = (has_known and bool(below), width > 1, is_sound, round(fit, 1), -titles, width)
        yield _Layout(dialect, titles, cells if is_header else None, width, merit)


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Names are short, are no numbers, and do not come again in their columns as a label would."""
    names = [(column, cell) for column, cell in enumerate(cells) if cell]
    if len(names) < min(len(cells), 2) and sum(map(bool, below[0] if below else ())) > len(names) + 1:
        return False
    return all(
        _NAME.fullmatch(cell)
        and len(cell.split()) <= 4
        and not _NUMBER.fullmatch(cell)
        and not any(row[column : column + 1] == [cell] for row in below)
        for column, cell in names
    )


def _has_plain_column(rows: list[list[str]], width: int) -> bool:
    """Whether a column holds only numbers or a few labels, as the parts of sentences would not."""
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    return any(all(map(_NUMBER.fullmatch, cells)) or 2 * len(set(cells)) <= len(cells) for cells in columns)


def _stripped(cells: list[str]) -> list[str]:
    return [cell.strip() for cell in cells]


def _distinct(header: list[str]) -> list[str]:
    """A column without a name goes by its number, and one that shares its name by both."""
    counts = Counter(header)
    return [name if name and counts[name] == 1 else f"{name} {number}".strip() for number, name in enumerate(header, 1)]
