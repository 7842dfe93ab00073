"""Reads what ``--data`` names. docs/data.md describes the forms."""

from __future__ import annotations

import contextlib
import io
import itertools
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ...errors import Error
from .. import ColumnChoice
from ..runtime import Array, Tensors
from .columns import KNOWN_NAMES, Columns, Table, plain_name, text_of
from .media_files import AUDIO, IMAGES, media_kind, read_arrays, read_clip, read_image
from .records import BadFile, Clip, NoSamples, Record, Row, Text
from .separated import separated_rows
from .structured import json_rows, parquet_rows
from .text_files import LONGEST_TEXT, lines_of, plain_rows

_PLAIN, _SEPARATED, _JSON = (".txt", ".md"), (".csv", ".tsv"), (".jsonl", ".ndjson", ".json")
_TABLES = (*_SEPARATED, *_JSON, ".parquet")
_KINDS = (
    f"text ({' '.join(_PLAIN)}), tables ({' '.join(_TABLES)}), images ({' '.join(IMAGES)}), "
    f"audio ({' '.join(AUDIO)}) or .npz"
)
_ABOUT = ("readme", "license")
_HEAD_ROWS = 16  # what shows the columns of a table


@dataclass
class Data:
    """At most ``limit`` items of each kind. Each .npz file is one sample, with inputs by name."""

    limit: int
    source: Path | None = None
    texts: list[Text] = field(default_factory=list)
    images: list[Array] = field(default_factory=list)  # uint8 [height, width, 3]
    clips: list[Clip] = field(default_factory=list)
    arrays: list[Tensors] = field(default_factory=list)
    # One for each item, under "text", "images", "audio" and "arrays".
    records: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)  # what was left out or assumed, for the user to read


def load_data(path: Path | None, limit: int, columns: str | Sequence[str] = ()) -> Data:
    """Reads a file, or the files in and below a folder. ``columns`` are the values of ``--column``."""
    choice = ColumnChoice.parse(columns, path)
    if path is None:
        return Data(limit)
    if not path.exists():
        raise Error(f"{path}: no such file or folder", f"--data takes {_KINDS}, or a folder of them")
    return _Loader(path, limit, choice).load()


class _Loader:
    def __init__(self, path: Path, limit: int, choice: ColumnChoice) -> None:
        self._path, self._choice = path, choice
        self._root = path if path.is_dir() else path.parent
        self._data = data = Data(limit, path)
        self._items: dict[str, list[Any]] = {
            "text": data.texts,
            "images": data.images,
            "audio": data.clips,
            "arrays": data.arrays,
        }
        self._taken: set[Path] = set()  # pictures and clips that a table has named

    def load(self) -> Data:
        files, others = self._find_files()
        media = [file for file in files if file.suffix.lower() in (*IMAGES, *AUDIO, ".npz")]
        tables = [file for file in files if file.suffix.lower() in _TABLES]
        if self._choice.names and not tables:
            raise Error(f"{self._path} holds no table, so --column has nothing to choose", "leave it out")
        unsuitable: list[Error] = []
        for file in files:
            is_table = file.suffix.lower() in _TABLES
            wants_text = self._wants("text") and (
                is_table or (file.suffix.lower() in _PLAIN and not self._choice.inputs)
            )
            if wants_text or (is_table and media):
                try:
                    with _reading(file):
                        self._read_rows(file)
                except Error as error:
                    if not isinstance(error.__cause__, NoSamples):
                        raise
                    unsuitable.append(error)
        for file in _from_each_folder_in_turn(media):
            with _reading(file):
                self._read_file(file)

        if unsuitable and (not any(self._items.values()) or (self._choice.names and len(unsuitable) == len(tables))):
            raise unsuitable[0]
        if not any(self._items.values()):
            found = f"; it has {self._listing(others)}" if others and self._path.is_dir() else ""
            raise Error(f"{self._path} holds no data that onnxq can use{found}", f"--data takes {_KINDS}")
        self._data.notes += [f"{error.message}. It was left out; {error.hint}." for error in unsuitable]
        if self._choice.inputs:
            others += [file for file in files if file.suffix.lower() in _PLAIN]
        if others:
            self._data.notes.append(
                f"Left out of {self._path}, as onnxq takes no samples from them: {self._listing(others)}."
            )
        return self._data

    def _find_files(self) -> tuple[list[Path], list[Path]]:
        """Those of a known kind, in the order of their names, and the rest. Hidden ones are in neither."""
        found = sorted(self._path.rglob("*")) if self._path.is_dir() else [self._path]
        files: list[Path] = []
        others: list[Path] = []
        for file in found:
            is_hidden = any(part.startswith(".") for part in file.relative_to(self._path).parts)
            if not is_hidden and (not file.is_dir() or file.is_symlink()):
                is_known = file.is_file() and file.suffix.lower() in (*_PLAIN, *_TABLES, *IMAGES, *AUDIO, ".npz")
                (files if is_known else others).append(file)
        # The folder of a data set opens with its description, which would crowd out the samples.
        about = [file for file in files if file.stem.lower() in _ABOUT and file.suffix.lower() in _PLAIN]
        if len(about) == len(files):
            return files, others
        return [file for file in files if file not in about], sorted(about + others)

    def _read_rows(self, file: Path) -> None:
        note = partial(self._note, file)
        rows = self._rows(file)
        head = list(itertools.islice(rows, _HEAD_ROWS))
        columns = Columns()
        if file.suffix.lower() in _TABLES:
            columns = Table(head).choose(self._choice, lambda name: _named_file(file, name).is_file(), note)
        empty: list[str] = []
        for row in itertools.chain(head, rows):
            kind = self._add_row(file, row, columns)
            if not kind:
                empty += [row.place] if len(empty) < 4 else []
            elif not self._wants(kind):
                break
        if empty:
            note(f"rows without an input were left out: {', '.join(empty[:3])}{' and more' * (len(empty) > 3)}")

    def _rows(self, file: Path) -> Iterator[Row]:
        suffix, note = file.suffix.lower(), partial(self._note, file)
        if suffix in _PLAIN:
            return plain_rows(file, note)
        if suffix in _SEPARATED:
            named = {plain_name(name) for name in self._choice.names}
            return separated_rows(file, KNOWN_NAMES | named, note)
        return json_rows(file) if suffix in _JSON else parquet_rows(file)

    def _add_row(self, file: Path, row: Row, columns: Columns) -> str | None:
        """Returns the kind of the row's input, if it has one."""
        where = f"{self._name(file)}, {row.place}"
        if not isinstance(row.value, dict):
            text = text_of([row.value], row.place, is_bare=True)
            return self._add("text", text, Record(where, text.reply)) if text else None
        if not columns.texts and not columns.media:
            raise BadFile(f"{row.place} is an object, and the rows before it are not")
        cells = {plain_name(key): cell for key, cell in row.value.items()}
        text = text_of([cells.get(name) for name in columns.texts], row.place) if columns.texts else None
        label = cells.get(columns.label or "")
        label = (label.strip() or None) if isinstance(label, str) else label
        if label is None and text:
            label = text.reply
        fields = {
            name: cell[:LONGEST_TEXT] if isinstance(cell, str) else cell
            for name, cell in cells.items()
            if name not in (columns.media, columns.label) and (name not in columns.texts or isinstance(cell, list))
        }
        record = Record(where, label, fields=fields)
        if columns.media is None:
            return self._add("text", text, record) if text else None
        kind = self._add_named_media(file, row.place, cells.get(columns.media), record)
        if kind and text:
            self._add("text", text, Record(where, None if columns.label in columns.texts else label, fields=fields))
        return kind

    def _add_named_media(self, table: Path, place: str, cell: Any, record: Record) -> str | None:
        if cell in (None, ""):
            return None
        if (kind := media_kind(cell)) is None:
            raise BadFile(f"{place} has {repr(cell)[:60]} where a picture or a clip should be")
        content = (cell.get("bytes") or cell["path"]) if isinstance(cell, dict) else cell
        if isinstance(content, bytes):
            with _reading(f"{table}, {place}"):
                return self._add_media(kind, io.BytesIO(content), record)
        file = _named_file(table, content)
        if not file.is_file():
            raise BadFile(f"{place} names {file}, which does not exist", "give paths from the table's own folder")
        self._taken.add(file.resolve())
        with _reading(file), file.open("rb") as stream:
            return self._add_media(kind, stream, Record(content, record.label, fields=record.fields))

    def _read_file(self, file: Path) -> None:
        kind = media_kind(file.name) or "arrays"
        if not self._wants(kind) or file.resolve() in self._taken:
            return
        if kind == "arrays":
            self._add(kind, read_arrays(file), Record(self._name(file)))
            return
        beside, label = file.with_suffix(".txt"), None
        if beside.is_file():
            with _reading(beside):
                label = " ".join(" ".join(itertools.islice(lines_of(beside, cut=True), 100)).split()) or None
        folder = "" if file.parent == self._root else file.parent.name
        with file.open("rb") as stream:
            self._add_media(kind, stream, Record(self._name(file), label, folder))

    def _add_media(self, kind: str, stream: BinaryIO, record: Record) -> str:
        if self._wants(kind):
            self._add(kind, read_image(stream) if kind == "images" else read_clip(stream), record)
        return kind

    def _add(self, kind: str, item: object, record: Record) -> str:
        if self._wants(kind):
            self._items[kind].append(item)
            self._data.records[kind].append(record)
        return kind

    def _wants(self, kind: str) -> bool:
        return len(self._items[kind]) < self._data.limit

    def _name(self, file: Path) -> str:
        return file.relative_to(self._root).as_posix()

    def _note(self, file: Path, text: str) -> None:
        self._data.notes.append(f"In {file}, {text}.")

    def _listing(self, files: list[Path]) -> str:
        return ", ".join(map(self._name, files[:5])) + (f" and {len(files) - 5} more" if len(files) > 5 else "")


@contextlib.contextmanager
def _reading(file: Path | str) -> Iterator[None]:
    try:
        yield
    except NoSamples as error:
        raise Error(f"{file}: {error}", error.hint) from error
    except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        hint = error.hint if isinstance(error, BadFile) else BadFile("").hint
        raise Error(f"{file} cannot be read: {error}", hint) from error


def _named_file(table: Path, name: str) -> Path:
    return table.parent / name.replace("\\", "/")


def _from_each_folder_in_turn(files: Iterable[Path]) -> list[Path]:
    """Where each class has a folder, the first few files by name would all be of one."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        folders[file.parent].append(file)
    return [file for turn in itertools.zip_longest(*folders.values()) for file in turn if file]
