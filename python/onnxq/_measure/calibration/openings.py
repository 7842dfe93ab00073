"""First words that lead a text generator into many kinds of writing. Left alone, it keeps to a few."""

import json
from pathlib import Path

# The npm package reads the same file. Any first few of them are varied too.
OPENINGS: tuple[str, ...] = tuple(json.loads(Path(__file__).with_suffix(".json").read_bytes()))
