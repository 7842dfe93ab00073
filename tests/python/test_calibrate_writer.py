"""The text that a generator writes for its own calibration."""

import json

import numpy as np
import pytest
import verify_models as models
from onnxq._measure.calibration import writer
from onnxq._measure.calibration.openings import OPENINGS
from onnxq._measure.calibration.samples import SampleSource
from onnxq._measure.inputs import load_data

START, MARKERS = 1, range(32, models.VOCABULARY)
WORDS = {"The": 2, "city": 3, "council": 4}


def write_tokenizer(folder, adds_start):
    models.write_tokenizer(folder)
    description = json.loads((folder / "tokenizer.json").read_text())
    names = {token: f"w{token}" for token in range(models.VOCABULARY)} | {0: "?"}
    names |= {token: word for word, token in WORDS.items()}
    description["model"]["vocab"] = {name: token for token, name in names.items()}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
    description["added_tokens"] = [{"id": token, "content": names[token], **flags} for token in (START, *MARKERS)]
    if adds_start:
        description["post_processor"] = {"type": "BertProcessing", "cls": ["w1", START], "sep": ["w32", 32]}
    models.write_json(folder / "tokenizer.json", description)
    models.write_json(folder / "config.json", {"bos_token_id": START, "max_position_embeddings": 24})


@pytest.mark.parametrize("adds_start", [False, True])
def test_most_texts_begin_with_an_opening_and_have_no_marker(tmp_path, adds_start):
    source = models.save(models.decoder(), tmp_path / "decoder_model_merged.onnx")
    write_tokenizer(tmp_path, adds_start)
    inputs = SampleSource(load_data(None, 8), 1, lambda *_: None).inputs_for(source)
    free, *others = (sample.tokens[0].tolist() for sample in inputs.samples)
    assert free[0] == START
    assert set(free) & set(MARKERS)
    assert len(others) == 7
    for text in others:
        assert len(text) == 24
        assert text[:adds_start] == [START] * adds_start
        assert not set(text[adds_start:]) & {START, *MARKERS}
    assert OPENINGS[2].startswith(" ".join(WORDS))
    assert others[2][adds_start:][:3] == list(WORDS.values())


def test_tokens_are_drawn_by_their_chances():
    chances = {3: 0.5, 255: 0.1, 256: 0.15, 699: 0.25}
    logits = np.full((4000, 700), -np.inf, np.float32)
    logits[:, list(chances)] = np.log(list(chances.values())) + 100
    tokens, counts = np.unique(writer.draw(logits, np.random.default_rng(0)), return_counts=True)
    assert dict(zip(tokens.tolist(), counts / 4000, strict=True)) == pytest.approx(chances, abs=0.03)
