"""The files that come with a model: configurations, tokenizer and voices."""

from __future__ import annotations

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import Error
from .. import require
from ..runtime import Array

Json = dict[str, Any]


class Assets:
    """Looks beside the model, and in the repository's root when the model is in its ``onnx`` folder."""

    def __init__(self, model: Path) -> None:
        folder = model.absolute().parent
        self._folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
        self.config = self._json("config.json")
        self.generation = self._json("generation_config.json")
        self.preprocessor = self._json("preprocessor_config.json")
        self.piper = self._json(f"{model.name}.json")

    def setting(self, key: str, *sections: str) -> Any:
        """A value from the generation config, else from the named sections of the config or its top level."""
        places = [self.generation, *(self.config.get(section) for section in sections), self.config]
        return next((place[key] for place in places if isinstance(place, dict) and place.get(key) is not None), None)

    @property
    def has_tokenizer(self) -> bool:
        return "phoneme_id_map" in self.piper or self._find("tokenizer.json") is not None

    def tokenize(self, text: str) -> list[int]:
        if "phoneme_id_map" in self.piper:
            # Piper wants a start mark, an end mark, and padding after every symbol but the last.
            table = self.piper["phoneme_id_map"]
            symbols = [part for symbol in f"^{text}" if symbol in table for part in (symbol, "_")]
            return [number for symbol in (*symbols, "$") for number in table.get(symbol, ())]
        model = self._description.get("model")
        if isinstance(model, dict) and set(model) == {"vocab"}:
            # A bare vocabulary of characters, which only Transformers.js reads. Kokoro's has "$" for both ends.
            return [model["vocab"][symbol] for symbol in f"${text}$" if symbol in model["vocab"]]
        return list(self._tokenizer.encode(text).ids)

    def special_tokens(self) -> list[int]:
        """Those that mark an end, a turn of a chat and the like."""
        return [token["id"] for token in self._description.get("added_tokens") or () if token.get("special")]

    def opening(self, text: str) -> list[int]:
        """The tokens of a text that goes on, so without a closing one. Empty if there is no tokenizer."""
        tokens, special = self.tokenize(text) if self.has_tokenizer else [], self.special_tokens()
        while tokens and tokens[-1] in special:
            tokens.pop()
        return tokens

    def voice(self, width: int, tokens: int) -> Array | None:
        """Kokoro's style vector for a text of that length, from the first of the repository's voices."""
        file = next((file for folder in self._folders for file in sorted(folder.glob("voices/*.bin"))), None)
        table = np.fromfile(file, np.float32) if file else np.zeros(0, np.float32)
        if not table.size or table.size % width:
            return None
        return np.asarray(table.reshape(-1, 1, width)[np.clip(tokens - 2, 0, table.size // width - 1)])

    @cached_property
    def _description(self) -> Json:
        return self._json("tokenizer.json")

    @cached_property
    def _tokenizer(self) -> Any:
        require("tokenizers")
        from tokenizers import Tokenizer

        # Samples run one at a time, and padding would count as content in every metric.
        description = self._description | {"padding": None, "truncation": None}
        try:
            tokenizer: Any = Tokenizer.from_str(json.dumps(description))
            return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a step since version 1
        except Exception as error:  # older versions raise the base class
            raise Error(f"{self._find('tokenizer.json')} is not a tokenizer: {error}", "download it again") from error

    def _find(self, name: str) -> Path | None:
        return next((folder / name for folder in self._folders if (folder / name).is_file()), None)

    def _json(self, name: str) -> Json:
        file = self._find(name)
        try:
            content = json.loads(file.read_bytes()) if file else {}
        except (OSError, ValueError) as error:
            raise Error(f"{file} cannot be read as JSON: {error}", "download or export it again") from error
        if not isinstance(content, dict):
            raise Error(f"{file} does not hold a JSON object", "download or export it again")
        return content
