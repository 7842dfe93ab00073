"""The part of the page that shows the task: its figures, and the answers side by side."""

from __future__ import annotations

import difflib
import re

from .._measure.html import cells, escape, html_table
from .report import Example, Model, TaskResult, Variant
from .wording import change_text, interval_text

_COMPARED_CHARACTERS = 40  # of an item in a list, whose end may be cut at another place


def task_section(model: Model) -> str:
    judged = [(variant, variant.task) for variant in model.variants if variant.task]
    if not judged:
        return ""
    first = judged[0][1]
    header = ["variant", escape(first.measure)]
    rows = [
        [variant.label, interval_text(task.changed) if task.total else "nothing to count"] for variant, task in judged
    ]
    if first.accuracy:
        header += [f"{escape(first.accuracy.measure)}, on {first.accuracy.samples} labelled", "worse than float by"]
        for row, (_, task) in zip(rows, judged, strict=True):
            row += [interval_text(task.accuracy.variant), interval_text(task.accuracy.loss)] if task.accuracy else []
        rows.insert(0, [model.reference.label, "", interval_text(first.accuracy.reference), ""])
    changed = [variant for variant, task in judged if any(one.changed for one in task.examples)]
    opened = [next(iter(changed), judged[0][0]), *(one for one in changed if one.label == model.recommended)]
    return (
        f'<h3>The task: {escape(first.name)}</h3><p class="soft">With 95% intervals</p>'
        + html_table(header, [f"<tr>{cells(row)}</tr>" for row in rows])
        + "".join(_examples(variant, task, any(variant is one for one in opened)) for variant, task in judged)
    )


def _examples(variant: Variant, task: TaskResult, expanded: bool) -> str:
    rows = "".join(_row(example) for example in task.examples)
    return (
        f'<details class="examples"{" open" * expanded}>'
        f"<summary><b>{escape(variant.label)}</b>: {escape(change_text(task))}</summary>"
        f"{html_table(['sample', 'fp32', escape(variant.label)], [rows])}</details>"
    )


def _row(example: Example) -> str:
    sample = f"<small>{escape(example.source)}</small>{_lines(example.input)}"
    if example.reference:
        sample += f"<small>label: {_lines(example.reference)}</small>"
    if example.first_difference is not None:
        want, got = (_parted(example.shared, text) for text in (example.expected, example.actual))
        got += f"<small>differs from token {example.first_difference + 1}</small>"
    elif example.changed and "\n" in example.expected + example.actual:
        want, got = _marked_list(example.expected, example.actual), _marked_list(example.actual, example.expected)
    elif example.changed:
        want, got = _marked(example.expected, example.actual)
    else:
        want, got = _lines(example.expected), _lines(example.actual)
    return f"<tr><td>{sample}</td><td>{want}</td><td>{got}</td></tr>"


def _parted(shared: str, text: str) -> str:
    """Marks the word in which a generated text leaves the other."""
    word, rest = re.split(r"(?<=\S)(?=\s)|\Z", text[len(shared) :], maxsplit=1)
    return f'{_lines(shared)}<mark class="first">{_lines(word)}</mark>{_lines(rest)}'


def _marked(first: str, second: str) -> tuple[str, str]:
    """Both texts, with the words marked that the other lacks."""
    left, right = (re.findall(r"\s+|[^\s,]+|,", text) for text in (first, second))

    def piece(words: list[str], change: str) -> str:
        return _lines("".join(words)) if change == "equal" or not words else f"<mark>{_lines(''.join(words))}</mark>"

    edits = difflib.SequenceMatcher(str.isspace, left, right, autojunk=False).get_opcodes()
    return (
        "".join(piece(left[start:end], change) for change, start, end, _, _ in edits),
        "".join(piece(right[start:end], change) for change, _, _, start, end in edits),
    )


def _marked_list(own: str, other: str) -> str:
    """Marks the items that the other list does not have in that place. Their scores may differ."""

    def gist(item: str) -> str:
        return re.sub(r"\([-\d.%]+\) ", "", item)[:_COMPARED_CHARACTERS]

    others = dict(enumerate(map(gist, other.split("\n"))))
    return "\n".join(
        escape(item) if gist(item) == others.get(place) else f"<mark>{escape(item)}</mark>"
        for place, item in enumerate(own.split("\n"))
    )


def _lines(text: str) -> str:
    return "\n".join(map(escape, text.split("\n")))
