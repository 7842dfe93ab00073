"""The CPU time and peak memory of calibrating MiniLM on a small file, and on a large one of each form."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from calibration_cost import TEXT, cost
from models import fetch
from timing import MB, describe_machine, print_table

MOST_MEGABYTES = 500
# What a file begins with, how it spells a text, and what it ends with.
FORMS: dict[str, tuple[str, Callable[[str], str], str]] = {
    "lines.txt": ("", lambda text: f"{text}\n", ""),
    "one-line.txt": ("", lambda text: f"{text} ", ""),
    "table.csv": ("text;label\r", lambda text: '"' + text.replace('"', '""') + '";a\r', ""),
    "rows.jsonl": ("", lambda text: json.dumps({"text": text}) + "\n", ""),
    "list.json": ("[", lambda text: json.dumps({"text": text}) + ",", '"end"]'),
}


def write(path: Path, texts: list[str], size: int) -> None:
    if path.suffix == ".parquet":
        import pyarrow
        from pyarrow import parquet

        table = pyarrow.table({"text": pyarrow.chunked_array([pyarrow.array(texts)] * (size // sum(map(len, texts))))})
        parquet.write_table(table, path, row_group_size=len(table), use_dictionary=False, compression="none")
        return
    start, spell, end = FORMS[path.name]
    block = "".join(map(spell, texts))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines([start, *[block] * (size // len(block) + 1), end])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=300)
    size = int(parser.parse_args().megabytes * MB)
    texts = [line for line in TEXT.read_text(encoding="utf-8").splitlines() if line]
    print(f"{describe_machine()}\n")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = ["calibrate", fetch("minilm"), f"-o{folder}/stats", "--samples=16", "--data"]
        for path in (TEXT, *(Path(folder, name) for name in (*FORMS, "table.parquet"))):
            if path != TEXT:
                write(path, texts, size)
            rows.append([path.name, f"{path.stat().st_size / MB:.1f}", *cost([*command, path])])
            if path != TEXT:
                path.unlink()
    print_table(["Data", "MB", "CPU, s", "Peak memory, MB"], rows)
    if any(int(row[-1]) > MOST_MEGABYTES for row in rows):
        sys.exit(f"missed: at most {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    main()
