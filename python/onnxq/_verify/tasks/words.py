"""Comparing texts by their words."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..intervals import Tally


def words_of(text: str) -> list[str]:
    """Without case or punctuation. A Chinese or Japanese character counts as a word."""
    return re.findall(r"[^\W\u3040-\u9fff]+|\w", re.sub("['\u2019]", "", text.casefold()))


def word_errors(reference: Sequence[str], heard: Sequence[str]) -> Tally:
    """The fewest words to replace, drop or insert, out of the reference's."""
    row = list(range(len(heard) + 1))
    for count, word in enumerate(reference, 1):
        above, row = row, [count]
        for place, other in enumerate(heard):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[-1] + 1))
    return Tally(row[-1], len(reference))
