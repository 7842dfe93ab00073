"""Which inputs and outputs of a model carry its state from one run to the next.

A name alone does not tell: a forecaster's ``past_values`` is its data, and ``present_value`` may be its result.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..runtime import Input, Session

TOKEN_INPUTS = ("decoder_input_ids", "input_ids", "inputs_embeds")
_ATTENTION_RANK = 4  # batch, heads, length and width


@dataclass(frozen=True)
class Caches:
    inputs: dict[str, str]  # for each, the output that fills it; that may be another model's
    outputs: frozenset[str]


def find_caches(session: Session) -> Caches:
    """An input is a cache if an output of its type and rank continues it, or if it has a cache's form in a decoder."""
    specs, results = session.inputs, session.results
    filled = {
        name: successor
        for name, spec in specs.items()
        for successor in _successors(name)
        if successor in results and _alike(spec, results[successor])
    }
    if len(filled) == len(specs):
        filled = {}  # a model needs something to read besides its state
    if not any(name in specs for name in TOKEN_INPUTS):
        return Caches(filled, frozenset(filled.values()))

    # Cross-attention's keys and values are only read here, and only written by the decoder that starts.
    continued = [specs[name] for name in filled]
    for name, spec in specs.items():
        if name not in filled and _successors(name) and (_can_grow(spec) or any(_alike(spec, c) for c in continued)):
            filled[name] = _successors(name)[0]
    written = {name for name, spec in results.items() if re.match(r"present[._]", name) and _may_be_state(spec)}

    # Under any other names, exporters list a decoder's new keys and values in the order of the old.
    old = [spec for name, spec in specs.items() if name not in filled and _can_grow(spec)]
    new = [spec for name, spec in results.items() if name not in filled.values() and _can_grow(spec)]
    if "logits" in results and [spec.shape[1:] for spec in old] == [spec.shape[1:] for spec in new]:
        filled |= {before.name: after.name for before, after in zip(old, new, strict=True)}
    return Caches(filled, frozenset({*written, *filled.values()}))


def _successors(name: str) -> list[str]:
    """Clients match the two ends of a cache by these names."""
    if not name.startswith(("past_", "past.")):
        return []
    return [name.replace(start, "present", 1) for start in ("past_key_values", "past") if name.startswith(start)]


def _alike(first: Input, second: Input) -> bool:
    """An empty shape is one that is not declared."""
    ranks = {len(spec.shape) for spec in (first, second) if spec.shape}
    return first.dtype.kind == second.dtype.kind and len(ranks) <= 1


def _can_grow(spec: Input) -> bool:
    """Whether it has the form of attention's keys, with a free length."""
    return spec.dtype.kind == "f" and len(spec.shape) >= _ATTENTION_RANK and spec.shape[1:].count(None) == 1


def _may_be_state(spec: Input) -> bool:
    return not spec.shape or len(spec.shape) >= _ATTENTION_RANK - 1  # some join the batch and the heads
