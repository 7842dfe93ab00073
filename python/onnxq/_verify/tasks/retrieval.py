"""Models that are used for the order that they give: embedders and rerankers."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from ..._measure.inputs import Sample
from ..._measure.inputs.sample import Run
from ..._measure.runtime import Array, Tensors
from ..intervals import Tally
from ..report import Example
from .task import Case, Task, shortened

_NEIGHBOURS = 3
_LISTED_RESULTS, _LISTED_CHARACTERS = 3, 60
_TIE = 0.02  # scores this close, as a share of the range of all, have no order worth keeping


class Neighbours(Task[Array]):
    """Each sample searches the others. An answer is a vector of length 1."""

    name, measure, limits = "embedding", "nearest neighbours lost", (0.05, 0.15)
    accuracy = "nearest neighbour has the same label"
    FEWEST_SAMPLES = 8

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> Array:
        vectors, mask = outputs[self.outputs[0]][0].astype(np.float64), sample.feed.get("attention_mask")
        if vectors.ndim == 2 and "images" in self.inputs.kinds:
            vectors = vectors[0]  # the class token
        elif vectors.ndim == 2:
            vectors = (vectors[mask[0] != 0] if mask is not None and mask.shape[1] == len(vectors) else vectors).mean(0)
        return np.asarray(vectors.ravel() / max(float(np.linalg.norm(vectors)), 1e-30))

    def cases(self, expected: list[Array], actual: list[Array]) -> Iterator[Case]:
        for index, (want, got) in enumerate(zip(_nearest(expected), _nearest(actual), strict=True)):
            # Slipping by one place is no loss: the third and the fourth are often all but equally far.
            lost = len(set(want[:_NEIGHBOURS]) - set(got))
            texts = [_numbered([self.shown(other) for other in row[:_NEIGHBOURS]]) for row in (want, got)]
            yield Case(Tally(lost, _NEIGHBOURS), self.example(index, texts[0], texts[1], lost))

    def mistakes(self, answers: list[Array]) -> Iterator[Tally]:
        records = [sample.origin.record for sample in self.inputs.samples]
        labels = [self.label(index) for index in range(len(answers))]
        if all(label is None for label in labels):
            labels = [record.folder or None if record else None for record in records]
        for label, row in zip(labels, _nearest(answers), strict=True):
            if label is not None and 1 < labels.count(label) < len(labels):
                yield Tally(labels[row[0]] != label, 1)


def _nearest(vectors: list[Array]) -> Iterator[list[int]]:
    matrix = np.array(vectors)
    for index, vector in enumerate(matrix):
        closeness = matrix @ vector
        closeness[index] = -np.inf
        yield np.argsort(-closeness, kind="stable")[: _NEIGHBOURS + 1].tolist()


class Ranking(Task[float]):
    """Pairs with the same first text are the results of one query. Without any such, all samples are one list."""

    name, measure, limits = "ranking", "pairs of results swapped places", (0.02, 0.1)
    accuracy = "best result comes first"

    def answer(self, index: int, sample: Sample, outputs: Tensors, run: Run) -> float:
        return float(outputs[self.outputs[0]].ravel()[0])

    def cases(self, expected: list[float], actual: list[float]) -> Iterator[Case]:
        want, got = np.array(expected), np.array(actual)
        for query, members in self._lists().items():
            ahead = want[members, None] - want[members] > _TIE * np.ptp(want)
            swapped = ahead & (got[members, None] <= got[members])
            texts = [self._top(members, scores, bool(query)) for scores in (want, got)]
            example = Example(self.source(members[0]), shortened(query), texts[0], texts[1], bool(swapped.any()))
            # Each result is in many pairs, which therefore go wrong together.
            yield Case(Tally(int(swapped.sum()), int(ahead.sum())), example)

    def mistakes(self, answers: list[float]) -> Iterator[Tally]:
        for query, members in self._lists().items():
            worths = [_worth(self.label(index)) for index in members]
            known = [worth for worth in worths if worth is not None]
            if query and len(known) == len(members) and min(known) < max(known):
                yield Tally(known[int(np.argmax([answers[index] for index in members]))] < max(known), 1)

    def _lists(self) -> dict[str, list[int]]:
        lists = defaultdict(list)
        for index, sample in enumerate(self.inputs.samples):
            text = sample.origin.text
            lists[text.first if text and text.second is not None else ""].append(index)
        several = {query: members for query, members in lists.items() if len(members) > 1}
        return several or {"": list(range(len(self.inputs.samples)))}

    def _top(self, members: list[int], scores: Array, has_query: bool) -> str:
        def words(index: int) -> str:
            text = self.inputs.samples[index].origin.text
            return f"({scores[index]:.2f}) {text.second if has_query and text else self.shown(index)}"

        return _numbered([words(index) for index in sorted(members, key=lambda at: -scores[at])[:_LISTED_RESULTS]])


def _worth(label: object) -> float | None:
    with contextlib.suppress(ValueError):
        return float({"true": 1, "false": 0}.get(str(label).casefold(), str(label)))
    return None


def _numbered(texts: Sequence[str]) -> str:
    cut = (text if len(text) <= _LISTED_CHARACTERS else f"{text[: _LISTED_CHARACTERS - 3]}..." for text in texts)
    return "\n".join(f"{place}. {text}" for place, text in enumerate(cut, 1))
