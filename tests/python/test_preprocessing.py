"""A model's inputs are what transformers would give it, or onnxq says that it cannot make them."""

import importlib.util
import json

import numpy as np
import pytest
import tokenizers
import transformers
from onnxq._measure.inputs import Clip, Text, media, plain_media
from onnxq._measure.inputs.assets import Assets
from onnxq._measure.runtime import Input
from onnxq.errors import Error
from PIL import Image

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (45, 70, 3), np.uint8)
WAVE = RNG.normal(0.1, 0.2, 4000).astype(np.float32)
PICTURES = Input("pixel_values", np.dtype("f4"), (None, 3, None, None), ())

COMMON = [
    ("ViTImageProcessor", {}),
    ("ViTFeatureExtractor", {"size": 20, "resample": 0}),
    ("ViTImageProcessorFast", {"do_resize": False, "do_normalize": False}),
    ("SiglipImageProcessor", {"size": {"height": 20, "width": 24}}),
    ("DeiTImageProcessor", {"size": 31, "crop_size": 20}),
    ("CLIPImageProcessor", {}),
    ("CLIPFeatureExtractor", {"size": 21, "do_center_crop": False}),
    ("BitImageProcessor", {"size": {"shortest_edge": 25}, "crop_size": {"height": 20, "width": 20}}),
    ("ConvNextFeatureExtractor", {"size": 224, "resample": 3, "crop_pct": 0.875}),
    ("ConvNextImageProcessor", {"size": {"shortest_edge": 384}, "resample": 3, "crop_pct": 0.875}),
    ("ConvNextImageProcessor", {"size": {"shortest_edge": 20}, "resample": 2}),
]
OTHERS = [
    ("MobileViTImageProcessor", {"size": {"shortest_edge": 24}, "crop_size": 20}),
    (
        "DetrImageProcessor",
        {"size": {"shortest_edge": 20, "longest_edge": 28}, "pad_size": {"height": 32, "width": 32}},
    ),
    ("Swin2SRImageProcessor", {}),
]


@pytest.fixture
def without_transformers(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *more: None if name == "transformers" else find_spec(name, *more)
    )


def preprocessor(folder, name, config, *inputs, given=("images", "audio")):
    key = "feature_extractor_type" if "Feature" in name else "image_processor_type"
    (folder / "preprocessor_config.json").write_text(json.dumps({key: name} | config))
    notes = []
    return media.Preprocessor(
        Assets(folder / "model.onnx"), {one.name: one for one in inputs}, notes.append, given
    ), notes


def their_picture(name, config):
    processor = getattr(transformers, name.replace("FeatureExtractor", "ImageProcessor").removesuffix("Fast"))
    return processor(**config)(Image.fromarray(PIXELS), return_tensors="np")


@pytest.mark.parametrize(("name", "config"), COMMON + OTHERS)
def test_pictures_are_those_of_transformers(tmp_path, name, config):
    mask = Input("pixel_mask", np.dtype("i8"), (None, None, None), ())
    ours, notes = preprocessor(tmp_path, name, config, PICTURES, mask)
    expected = their_picture(name, config)
    feed = ours.image(PIXELS, PICTURES)
    assert (set(feed), notes) == (set(expected), [])
    for key, values in feed.items():
        np.testing.assert_array_equal(values, expected[key])


@pytest.mark.parametrize(("name", "config"), COMMON)
def test_the_commonest_need_no_transformers(tmp_path, request, name, config):
    expected = their_picture(name, config)["pixel_values"]
    request.getfixturevalue("without_transformers")
    ours, notes = preprocessor(tmp_path, name, config, PICTURES)
    np.testing.assert_allclose(ours.image(PIXELS, PICTURES)["pixel_values"], expected, atol=1e-5)
    assert not notes


def test_each_that_needs_no_transformers_is_compared():
    assert all(any(name.lower().startswith(family) for name, _ in COMMON) for family in plain_media.IMAGE_DEFAULTS)


@pytest.mark.parametrize(("name", "config"), OTHERS)
def test_others_are_not_approximated(tmp_path, without_transformers, name, config):
    with pytest.raises(Error, match=f"{name}, does not run here: transformers is not installed"):
        preprocessor(tmp_path, name, config, PICTURES)[0].image(PIXELS, PICTURES)
    for_made_up, notes = preprocessor(tmp_path, name, config, PICTURES, given=())
    assert for_made_up.image(PIXELS, PICTURES)["pixel_values"].ndim == 4
    assert "did not pass through it" in notes[0]


def test_code_that_comes_with_a_model_is_not_run(tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"auto_map": {"AutoImageProcessor": "own.OwnImageProcessor"}}
    with pytest.raises(Error, match="OwnImageProcessor, does not run here"):
        preprocessor(tmp_path, "OwnImageProcessor", config, PICTURES)[0].image(PIXELS, PICTURES)
    assert not (tmp_path / "ran").exists()


def test_a_fixed_size_that_the_processor_does_not_make_is_noted(tmp_path):
    spec = Input("pixel_values", np.dtype("f4"), (2, 16, 12, 3), ())
    ours, notes = preprocessor(tmp_path, "ViTImageProcessor", {}, spec)
    assert ours.image(PIXELS, spec)["pixel_values"].shape == spec.shape
    assert "stretched" in notes[0]


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize(
    ("name", "config", "port", "is_installed"),
    [
        ("ASTFeatureExtractor", {"max_length": 32}, "input_values", True),
        ("SeamlessM4TFeatureExtractor", {}, "input_features", True),
        *(("WhisperFeatureExtractor", {"chunk_length": 1}, "input_features", has_it) for has_it in (True, False)),
        *(("Wav2Vec2FeatureExtractor", {}, "input_values", has_it) for has_it in (True, False)),
    ],
)
def test_sounds_are_those_of_transformers(tmp_path, request, name, config, port, is_installed):
    expected = getattr(transformers, name)(**config)(WAVE, sampling_rate=16000, return_tensors="np")[port]
    if not is_installed:
        request.getfixturevalue("without_transformers")
    spec = Input(port, np.dtype("f4"), (None, *expected.shape[1:]), ())
    ours, notes = preprocessor(tmp_path, name, config, spec)
    assert (ours.kind(spec), notes) == ("audio", [])
    np.testing.assert_allclose(ours.audio(Clip(WAVE, 16000), spec)[port], expected, atol=1e-4)


def test_a_processor_that_needs_pytorch_says_so(tmp_path, monkeypatch):
    monkeypatch.delattr(importlib.import_module(transformers.ASTFeatureExtractor.__module__), "torch")
    spec = Input("input_values", np.dtype("f4"), (None, 1024, 128), ())
    with pytest.raises(Error, match="ASTFeatureExtractor, does not run here: it needs PyTorch"):
        preprocessor(tmp_path, "ASTFeatureExtractor", {}, spec)[0].kind(spec)


def test_the_padding_of_a_sound_is_masked(tmp_path):
    spec, mask = (
        Input(name, np.dtype(kind), (1, 5000), ()) for name, kind in (("input_values", "f4"), ("attention_mask", "i8"))
    )
    feed = preprocessor(tmp_path, "Wav2Vec2FeatureExtractor", {}, spec, mask)[0].audio(Clip(WAVE, 16000), spec)
    theirs = transformers.Wav2Vec2FeatureExtractor(return_attention_mask=True)
    expected = theirs(WAVE, sampling_rate=16000, padding="max_length", max_length=5000, return_tensors="np")
    for key in ("input_values", "attention_mask"):
        np.testing.assert_allclose(feed[key], expected[key], atol=1e-5)


TEMPLATE = """{{ bos_token }}{% for turn in messages %}
{% if turn.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}
{{ turn.role }} {% generation %}{{ turn.content }}{% endgeneration %} {{ eos_token }}
{% endfor %}{% if add_generation_prompt %} assistant{% endif %}"""


def save_tokenizer(folder, **options):
    words = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "user", "assistant", "who", "left", "she", "did", "##n"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({word: at for at, word in enumerate(words)}, unk_token="[UNK]")
    )
    tokenizer.normalizer = tokenizers.normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    marks = {"bos_token": "[CLS]", "eos_token": "[SEP]", "pad_token": "[PAD]"}
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **marks, **options)
    theirs.save_pretrained(folder)
    return Assets(folder / "model.onnx"), theirs


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("length", [7, 16])
def test_a_pair_is_cut_and_padded_as_transformers_does(tmp_path, side, length):
    ours, theirs = save_tokenizer(tmp_path, padding_side=side)
    pair = "who left", "she did she did she"
    options = {"truncation": True, "max_length": length, "return_token_type_ids": True}
    encoding = ours.encode(Text(*pair), length)
    assert encoding.type_ids == theirs(*pair, **options)["token_type_ids"]
    expected = theirs(*pair, padding="max_length", **options)
    assert ours.padded(encoding.ids, length) == (expected["input_ids"], expected["attention_mask"])


def test_offsets_can_be_found_without_the_tokenizers_help(tmp_path):
    ours, _ = save_tokenizer(tmp_path)
    text = Text("Whó  left", "She didn she")
    encoding = ours.encode(text)
    found = ours._offsets(text, encoding.ids, ours._added_ids)
    assert [span for span in found if span[0] < span[1]] == [span for span in encoding.offsets if span[0] < span[1]]


def test_a_chat_goes_through_the_models_template(tmp_path):
    ours, theirs = save_tokenizer(tmp_path, chat_template=TEMPLATE)
    turns = ({"role": "user", "content": "who left"}, {"role": "assistant", "content": "she did"})
    assert ours.tokenize(Text.chat(turns)) == theirs.apply_chat_template(list(turns))
    assert ours.tokenize(Text.chat(turns).prompt()) == theirs.apply_chat_template(
        list(turns[:1]), add_generation_prompt=True
    )
    with pytest.raises(Error, match="no tools"):
        ours.tokenize(Text.chat(({"role": "tool", "content": "she"},)))


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "no chat template"), ({"chat_template": "{{ messages.append(1) }}"}, "template fails")],
)
def test_a_missing_or_meddling_template_is_an_error(tmp_path, options, message):
    with pytest.raises(Error, match=message):
        save_tokenizer(tmp_path, **options)[0].tokenize(Text.chat(({"role": "user", "content": "who"},)))
