"""Renders a chat through the Jinja template that comes with a model."""

from __future__ import annotations

import datetime
import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ...errors import Error
from .. import require

# Some templates print the day. The same data must give the same samples on any.
_TODAY = datetime.datetime(2025, 1, 1)


def render(template: str, messages: Sequence[Mapping[str, Any]], tokens: Mapping[str, str]) -> str:
    """A chat that the assistant has not answered ends in the opening of its turn."""
    require("jinja2")
    is_open = messages[-1]["role"] != "assistant"
    try:
        values = {"tools": None, "documents": None, **tokens}
        return str(_compiled(template).render(values, messages=list(messages), add_generation_prompt=is_open))
    except Exception as error:  # a template is a program, and can raise anything
        raise Error(
            f"the model's chat template fails on the chat that begins {messages[0]['content'][:40]!r}: {error}",
            "give the turns in the roles and the order that the model expects",
        ) from error


@functools.lru_cache(maxsize=4)
def _compiled(template: str) -> Any:
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def refuse(message: str) -> NoReturn:
        raise ValueError(message)

    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.globals |= {"raise_exception": refuse, "strftime_now": _TODAY.strftime}
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)  # Jinja's own escapes HTML
    # These tags only mark the assistant's tokens for training.
    template = re.sub(r"(\{%[-+]?\s*)generation\b", r"\1if true", template)
    return environment.from_string(re.sub(r"(\{%[-+]?\s*)endgeneration\b", r"\1endif", template))
