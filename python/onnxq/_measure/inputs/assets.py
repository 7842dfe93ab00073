"""The files that come with a model: configurations, tokenizer and voices."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import Error
from .. import require
from ..runtime import Array
from . import chat
from .records import Text

Json = dict[str, Any]

_LONGEST_GAP = 40  # characters between two tokens that can be found in their text


@dataclass(frozen=True)
class Encoding:
    ids: list[int]
    type_ids: list[int]
    offsets: list[tuple[int, int]]  # in characters of the token's own text
    special: list[int]  # 1 for a token that the tokenizer added


class Assets:
    """Looks beside the model, and in the repository's root when the model is in its ``onnx`` folder."""

    def __init__(self, model: Path) -> None:
        folder = model.absolute().parent
        self._folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
        self.name = model.name
        self.config = self._json("config.json")
        self.generation = self._json("generation_config.json")
        self.preprocessor = self._json("preprocessor_config.json") or self._nested_preprocessor()
        self.piper = self._json(f"{model.name}.json")
        self._tokenizers: dict[int | None, Any] = {}  # by the length that they cut to

    @property
    def root(self) -> Path:
        """The folder of the processor's files."""
        file = self._find("preprocessor_config.json") or self._find("processor_config.json")
        return file.parent if file else self._folders[-1]

    def setting(self, key: str, *sections: str) -> Any:
        """A value from the generation config, else from the named sections of the config or its top level."""
        places = [self.generation, *(self.config.get(section) for section in sections), self.config]
        return next((place[key] for place in places if isinstance(place, dict) and place.get(key) is not None), None)

    @property
    def has_tokenizer(self) -> bool:
        return "phoneme_id_map" in self.piper or self._find("tokenizer.json") is not None

    def tokenize(self, text: str | Text) -> list[int]:
        return self.encode(text).ids

    def encode(self, text: str | Text, longest: int | None = None) -> Encoding:
        """Cuts as transformers does: the closing tokens stay, and the longer text of a pair gives way first."""
        text = Text(text) if isinstance(text, str) else text
        if (symbols := self._symbols(str(text))) is not None:
            ids = symbols if longest is None or len(symbols) <= longest else [*symbols[: longest - 1], symbols[-1]]
            return Encoding(ids, [0] * len(ids), [(0, 0)] * len(ids), [0] * len(ids))
        if text.messages:  # the template writes the special tokens itself
            ids = list(self._tokenizer.encode(self._chat_text(text), add_special_tokens=False).ids)[:longest]
            return Encoding(ids, [0] * len(ids), [(0, 0)] * len(ids), [0] * len(ids))
        given = text.first if text.second is None else (text.first, text.second)
        (made,) = self._tokenizer_for(longest).encode_batch([given])
        ids, type_ids = list(made.ids), list(made.type_ids)
        if hasattr(made, "offsets"):
            return Encoding(ids, type_ids, list(made.offsets), list(made.special_tokens_mask))
        added = self._added_ids  # tokenizers 1 gives neither
        offsets = self._offsets(text, ids, added)
        return Encoding(ids, type_ids, offsets, [int(one in added) for one in ids])

    def decode(self, ids: Sequence[int]) -> str:
        """Without special tokens. Equal neighbours are kept, so a CTC model's must have been merged."""
        model, decoder = (self._description.get(part) or {} for part in ("model", "decoder"))
        if set(model) - {"vocab"} and decoder.get("type") != "CTC":
            return str(self._tokenizer.decode([int(one) for one in ids], skip_special_tokens=True))
        vocabulary = model.get("vocab") or self._json("vocab.json")
        symbols = {number: symbol for symbol, number in vocabulary.items() if not _is_mark(symbol)}
        text = "".join(symbols.get(int(one), "") for one in ids)
        return " ".join(text.replace(self._token("word_delimiter_token") or "|", " ").split())

    def padded(self, ids: Sequence[int], length: int) -> tuple[list[int], list[int]]:
        """The tokens filled up to ``length`` with the tokenizer's own padding on its own side, and their mask."""
        saved = self._description.get("padding") or {}
        added = {token["content"]: token["id"] for token in self._description.get("added_tokens") or ()}
        named = added.get(self._token("pad_token"))
        candidates = (named, saved.get("pad_id"), self.setting("pad_token_id", "text_config"), 0)
        filler = [next(one for one in candidates if one is not None)] * max(length - len(ids), 0)
        kept, unseen = list(ids[:length]), [0] * len(filler)
        if str(self._tokenizer_config.get("padding_side") or saved.get("direction")).lower() == "left":
            return filler + kept, unseen + [1] * len(kept)
        return kept + filler, [1] * len(kept) + unseen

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
    def _tokenizer_config(self) -> Json:
        return self._json("special_tokens_map.json") | self._json("tokenizer_config.json")

    def _token(self, name: str) -> str | None:
        token = self._tokenizer_config.get(name)
        return token.get("content") if isinstance(token, dict) else token

    def _symbols(self, text: str) -> list[int] | None:
        """The ids of a voice's phonemes. None for any other model."""
        if "phoneme_id_map" in self.piper:
            # Piper wants a start mark, an end mark, and padding after every symbol but the last.
            table = self.piper["phoneme_id_map"]
            symbols = [part for symbol in f"^{text}" if symbol in table for part in (symbol, "_")]
            return [number for symbol in (*symbols, "$") for number in table.get(symbol, ())]
        model = self._description.get("model")
        if isinstance(model, dict) and set(model) == {"vocab"}:
            # A bare vocabulary of characters, which only Transformers.js reads. Kokoro's has "$" for both ends.
            return [model["vocab"][symbol] for symbol in f"${text}$" if symbol in model["vocab"]]
        return None

    @cached_property
    def _added_ids(self) -> set[int]:
        """Those that the tokenizer puts around a text or a pair."""
        return {one for made in self._tokenizer.encode_batch(["", ("", "")]) for one in made.ids}

    def _offsets(self, text: Text, ids: list[int], added: set[int]) -> list[tuple[int, int]]:
        """Finds each token's letters in the text. One that has none, such as the unknown token, gets an empty span."""
        texts, end, offsets = [_folded(one) for one in (text.first, text.second or "")], 0, []
        for one in ids:
            if one in added and end and len(texts) > 1:
                texts, end = texts[1:], 0
            piece = "" if one in added else _folded(self.decode([one]).strip().removeprefix("##"))
            start = texts[0].find(piece, end, end + len(piece) + _LONGEST_GAP) if piece else -1
            end = end if start < 0 else start + len(piece)
            offsets.append((end if start < 0 else start, end))
        return offsets

    def _chat_text(self, text: Text) -> str:
        file = self._find("chat_template.jinja")
        template = file.read_text(encoding="utf-8-sig") if file else self._tokenizer_config.get("chat_template")
        template = template or self._json("chat_template.json").get("chat_template")
        if isinstance(template, list):
            template = next((one["template"] for one in template if one["name"] == "default"), None)
        if not template:
            raise Error(
                f"the data holds chats, and {self._folders[-1]} has no chat template",
                "give plain text, or put the model's tokenizer_config.json or chat_template.jinja beside it",
            )
        tokens = {name: self._token(name) for name in self._tokenizer_config if name.endswith("_token")}
        return chat.render(template, text.messages, {name: one for name, one in tokens.items() if isinstance(one, str)})

    def _nested_preprocessor(self) -> Json:
        """Where transformers 5 saves it for a model that has a tokenizer too."""
        saved = self._json("processor_config.json")
        parts = (saved.get(key) for key in ("image_processor", "feature_extractor", "audio_processor"))
        return next((part for part in parts if isinstance(part, dict)), {})

    @property
    def _tokenizer(self) -> Any:
        return self._tokenizer_for(None)

    def _tokenizer_for(self, longest: int | None) -> Any:
        if longest in self._tokenizers:
            return self._tokenizers[longest]
        require("tokenizers")
        from tokenizers import Tokenizer

        cut = longest and {"direction": "Right", "max_length": longest, "strategy": "LongestFirst", "stride": 0}
        # Samples run one at a time, and padding would count as content in every metric.
        description = self._description | {"padding": None, "truncation": cut}
        try:
            tokenizer: Any = Tokenizer.from_str(json.dumps(description))
            tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # a step since version 1
        except Exception as error:  # older versions raise the base class
            raise Error(f"{self._find('tokenizer.json')} is not a tokenizer: {error}", "download it again") from error
        return self._tokenizers.setdefault(longest, tokenizer)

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


def _folded(text: str) -> str:
    """In small letters and without accents, character for character."""
    return "".join(unicodedata.normalize("NFD", one)[0].lower()[0] for one in text)


def _is_mark(symbol: str) -> bool:
    return len(symbol) > 2 and symbol[0] + symbol[-1] in ("<>", "[]")
