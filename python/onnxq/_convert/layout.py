"""Which ONNX files a repository gets, and what each is made from."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

MODEL = "model"
DECODER = "decoder_model"
CACHED = "decoder_with_past_model"
MERGED = "decoder_model_merged"
AUDIO_ENCODER = "encodec_encoder"
DELAY_MASK = "build_delay_pattern_mask"

# Parts that the current Transformers.js may never load: a quantize_config.json asks for them by listing them.
OPTIONAL = frozenset({DECODER, CACHED, MERGED, AUDIO_ENCODER, DELAY_MASK})


def is_text_generator(config: dict[str, Any]) -> bool:
    names = config.get("architectures")
    return isinstance(names, list) and any(str(name).endswith(("ForCausalLM", "LMHeadModel")) for name in names)


def plan(available: Collection[str], wanted: Collection[str], text_generator: bool) -> dict[str, tuple[str, ...]]:
    """Maps each part to write to the available part that it copies, or to the two decoders that it merges."""
    recipes: dict[str, tuple[str, ...]] = {name: (name,) for name in available}
    if DECODER in recipes and CACHED in recipes:
        recipes.setdefault(MERGED, (DECODER, CACHED))
    spare = {AUDIO_ENCODER, DELAY_MASK} | ({DECODER, CACHED} if MERGED in recipes else set())

    # A text generator is `decoder_model_merged` to Transformers.js 2 and `model` to later versions.
    # Each version runs either graph.
    if text_generator and recipes.keys() <= {MODEL, DECODER, CACHED, MERGED} and recipes.keys() & {MODEL, MERGED}:
        recipes.setdefault(MODEL, recipes.get(MERGED, ()))
        recipes.setdefault(MERGED, recipes[MODEL])
        spare.add(MERGED)
    return {name: recipe for name, recipe in sorted(recipes.items()) if name in wanted or name not in spare}
