"""The jobs that models do. Outputs are known by their shapes, and by the names under which clients read them."""

from __future__ import annotations

from typing import Any

from ..._measure.inputs import Inputs
from ..._measure.runtime import Tensors
from .boxes import Detection
from .labels import Classification, Positions
from .retrieval import Neighbours, Ranking
from .spans import Answers, Entities
from .task import ClassNames, Task
from .writing import Generation, Transcription

__all__ = ["Task", "task_of"]

# The pooled ones first. BERT's pooler is often untrained, so it comes after the states that it is made from.
_EMBEDDINGS = (
    *("sentence_embedding", "image_embeds", "text_embeds", "embeddings", "embedding"),
    *("token_embeddings", "last_hidden_state", "pooler_output"),
)


def task_of(inputs: Inputs, outputs: Tensors) -> Task[Any] | None:
    """``outputs`` are the float model's for the first sample. None on made-up inputs, whose answers mean nothing."""
    shapes = {name: value.shape for name, value in outputs.items() if value.dtype.kind == "f" and value.size}
    if not inputs.is_natural or inputs.speech:
        return None
    sample, logits = inputs.samples[0], shapes.get("logits", ())
    text = sample.origin.text if sample.origin.encoding else None
    if sample.decoder:
        if not inputs.assets.has_tokenizer or sample.tokens is None or len(sample.tokens) > 1:
            return None
        if {*sample.feed} & {"attention_mask", "position_ids", "token_type_ids"}:
            return None  # they were given for the tokens that are there, and do not grow with new ones
        return Transcription(inputs, "logits") if inputs.encoder and "audio" in inputs.kinds else Generation(inputs)
    if len(logits) == 3 and shapes.get("pred_boxes") == (*logits[:2], 4) and logits[2] > 1:
        return Detection(inputs)
    if {"start_logits", "end_logits"} <= set(shapes) and all(
        _reads_pair(inputs, at) for at in range(len(inputs.samples))
    ):
        return Answers(inputs, "start_logits", "end_logits")
    if logits in ((1,), (1, 1)):
        return Ranking(inputs, "logits") if len(inputs.samples) > 1 else None
    if len(logits) < 2 or logits[1 if len(logits) == 4 else -1] == 1:
        return _search(inputs, shapes)
    if len(logits) == 2:
        return Classification(inputs, "logits")
    if len(logits) == 3 and text and text.second is None and len(ClassNames(inputs.assets)) == logits[2]:
        return Entities(inputs, "logits")
    if len(logits) == 3 and "audio" in inputs.kinds and "ForCTC" in str(inputs.assets.config.get("architectures")):
        return Transcription(inputs, "logits")
    return Positions(inputs, "logits")


def _reads_pair(inputs: Inputs, index: int) -> bool:
    origin = inputs.samples[index].origin
    return bool(origin.encoding and origin.text and origin.text.second)


def _search(inputs: Inputs, shapes: dict[str, tuple[int, ...]]) -> Neighbours | None:
    def is_vector(shape: tuple[int, ...]) -> bool:
        return len(shape) in (2, 3) or (len(shape) == 4 and shape[2:] == (1, 1))

    name = next((name for name in _EMBEDDINGS if is_vector(shapes.get(name, ()))), None)
    return Neighbours(inputs, name) if name and len(inputs.samples) >= Neighbours.FEWEST_SAMPLES else None
