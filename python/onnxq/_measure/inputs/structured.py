"""The rows of JSON, JSON Lines and Parquet files, read no further than they are needed."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import require
from .columns import CHAT_NAMES, plain_name
from .records import BadFile, Row
from .text_files import lines_of, open_utf8

_PARQUET_BATCH = 16
_MOST_COLUMNS = _MOST_TURNS = 200


def json_rows(file: Path) -> Iterator[Row]:
    """Either suffix may hold either form: ``datasets`` saves JSON Lines as .json."""
    start = [line.strip() for line in itertools.islice(filter(str.strip, lines_of(file, cut=True)), 2)]
    if not start:
        return iter(())
    if file.suffix.lower() == ".json":
        has_lines = len(start) == 2 and (_is_json(start[0]) or (start[0][0] == start[1][0] == "{" and start[0] != "{"))
    else:
        has_lines = start[0] not in ("[", "{") and not (len(start) == 1 and start[0].startswith("[{"))
    return _line_rows(file) if has_lines else _document_rows(file, start[0][0])


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _line_rows(file: Path) -> Iterator[Row]:
    for number, line in enumerate(lines_of(file), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line.strip())
        except json.JSONDecodeError as error:
            message = f"line {number} is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
            raise BadFile(message, "each line must be one string, list or object") from error
        yield Row(f"line {number}", value)


def _document_rows(file: Path, opening: str) -> Iterator[Row]:
    require("ijson")
    import ijson

    number = 0
    try:
        items = _object_items(file) if opening == "{" else _values(file, "item")
        for number, value in enumerate(items, 1):
            if number == 1 and isinstance(value, dict) and value.keys() == {"role", "content"}:
                yield Row("the list", [value, *itertools.islice(items, _MOST_TURNS)])
                return
            yield Row(f"item {number}", value)
    except ijson.JSONError as error:
        reason = " ".join(line.strip() for line in str(error).splitlines()[:2])
        raise BadFile(f"it is not JSON{f' after item {number}' if number else ''}: {reason}") from error


def _values(file: Path, prefix: str, *, members: bool = False) -> Iterator[Any]:
    import ijson

    with open_utf8(file) as stream:
        if members:
            yield from (value for _, value in ijson.kvitems(stream, prefix, use_float=True))
        else:
            yield from ijson.items(stream, prefix, use_float=True, multiple_values=not prefix)


def _object_items(file: Path) -> Iterator[Any]:
    """An object wraps a list of rows, or has a list for each column (a dict, if pandas saved it), or is a row."""
    import ijson

    columns: dict[str, bool] = {}  # whether each is a dict
    wrapped, key, depth = None, "", 0
    with open_utf8(file) as stream:
        for event, value in ijson.basic_parse(stream, use_float=True, multiple_values=True):
            if depth == 1 and event == "map_key":
                key = value
            elif depth == 1 and event == "start_array":
                columns[key] = False
            elif depth == 2 and event == "map_key" and value == "0":
                columns[key] = True
            elif depth == 2 and event == "start_map" and columns.get(key) is False:
                wrapped = key
            depth += event.startswith("start") - event.startswith("end")
            if wrapped is not None or depth == 0 or len(columns) > _MOST_COLUMNS:
                break
    if wrapped is not None and plain_name(wrapped) not in CHAT_NAMES:
        return _values(file, f"{wrapped}.item")
    if wrapped is not None or not columns:
        return _values(file, "")
    streams = [_values(file, key if is_dict else f"{key}.item", members=is_dict) for key, is_dict in columns.items()]
    return (dict(zip(columns, cells, strict=True)) for cells in itertools.zip_longest(*streams))


def parquet_rows(file: Path) -> Iterator[Row]:
    require("pyarrow", extra="data", purpose=f"reading {file}")
    import pyarrow
    from pyarrow import parquet

    try:
        # Without a buffer, it reads whole columns of a row group, which may be the whole file.
        with file.open("rb") as stream, parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False) as table:
            classes = _class_names(table.schema_arrow.metadata or {})
            batches = table.iter_batches(_PARQUET_BATCH, use_threads=False)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield Row(f"row {number}", {key: _named(cell, classes.get(key)) for key, cell in row.items()})
    except pyarrow.ArrowException as error:
        raise BadFile(str(error)) from error


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """What the numbers of a column stand for, as ``datasets`` records it."""
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {key: one.get("feature", one) for key, one in features.items() if isinstance(one, dict)}
    return {key: one["names"] for key, one in inner.items() if isinstance(one.get("names"), list)}


def _named(cell: Any, names: list[str] | None) -> Any:
    if names is None:
        return cell
    if isinstance(cell, list):
        return [_named(one, names) for one in cell]
    return names[cell] if isinstance(cell, int) and 0 <= cell < len(names) else None  # -1 marks a row without a label
