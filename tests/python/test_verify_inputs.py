"""From data to feeds."""

import numpy as np
import pytest
import soundfile
import verify_models as models
from onnxq._measure.inputs import InputBuilder, load_data
from onnxq._measure.runtime import Session
from onnxq.errors import Error
from PIL import Image


def build(path, data=None, limit=16):
    builder, session = InputBuilder(load_data(data, limit)), Session(path, 1)
    return builder.build(session), session, builder


def tokens_of(text):
    return [models.WORDS.index(word) + 1 for word in text.split()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lines.txt", b"she had time\r\nhe was in\r\n"),
        ("paragraphs.txt", b"\xef\xbb\xbfshe had\ntime\n\n\nhe was\nin\n"),
        ("wide.txt", "she had time\nhe was in".encode("utf-16")),
        ("rows.jsonl", b'{"text": "she had time"}\n"he was in"\n'),
    ],
)
def test_text_becomes_tokens(tmp_path, name, content):
    models.write_tokenizer(tmp_path)
    (tmp_path / name).write_bytes(content)
    inputs, _, builder = build(models.save(models.text_encoder(), tmp_path / "model.onnx"), tmp_path / name)
    assert [one.feed["input_ids"].tolist() for one in inputs.samples] == [
        [tokens_of("she had time")],
        [tokens_of("he was in")],
    ]
    assert inputs.samples[0].feed["attention_mask"].tolist() == [[1, 1, 1]]
    assert not builder.notes


def test_text_is_cut_to_the_limit_and_to_the_models_positions(tmp_path):
    models.write_tokenizer(tmp_path)
    models.write_json(tmp_path / "config.json", {"max_position_embeddings": 10})
    (tmp_path / "long.txt").write_text(("the " * 500 + "\n") * 9)
    inputs, _, _ = build(models.save(models.text_encoder(), tmp_path / "model.onnx"), tmp_path / "long.txt", limit=3)
    assert [one.feed["input_ids"].shape for one in inputs.samples] == [(1, 10)] * 3


def test_without_a_tokenizer_ids_cover_the_table(tmp_path):
    inputs, _, builder = build(models.save(models.text_encoder(), tmp_path / "model.onnx"))
    assert models.VOCABULARY / 2 < max(one.feed["input_ids"].max() for one in inputs.samples) < models.VOCABULARY
    assert "random values for input_ids" in builder.notes[0]


def test_random_inputs_agree_on_a_named_dimension(tmp_path):
    net = models.Net()
    net.op("MatMul", "left", "right", out="y")
    specs = [models.value("left", models.F32, 3, "n"), models.value("right", models.F32, "n", 5)]
    path = models.save(net.model(specs, [models.value("y", models.F32, 3, 5)]), tmp_path / "model.onnx")
    assert [value.shape for value in build(path)[0].samples[0].feed.values()] == [(3, 16), (16, 5)]


@pytest.mark.parametrize("cross", [False, True])
@pytest.mark.parametrize("form", ["merged", "with_past"])
def test_steps_through_the_cache_give_the_logits_of_one_pass(tmp_path, form, cross):
    models.write_tokenizer(tmp_path)
    models.save(models.text_encoder(), tmp_path / "encoder_model.onnx")
    whole = Session(models.save(models.decoder("first", cross), tmp_path / "decoder_model.onnx"))
    name = "decoder_model_merged.onnx" if form == "merged" else "decoder_with_past_model.onnx"
    inputs, session, _ = build(models.save(models.decoder(form, cross), tmp_path / name))
    sample = inputs.samples[0]

    branches = [bool(feed["use_cache_branch"][0]) for feed, _ in sample.steps(session)]
    assert branches == [False] * (form == "merged") + [True] * 8
    positions = np.arange(sample.tokens.shape[1])[None]
    expected = whole(sample.feed | {"input_ids": sample.tokens, "position_ids": positions})["logits"]
    np.testing.assert_allclose(sample.play(session)["logits"], expected[:, 0 if form == "merged" else -8 :], atol=1e-4)


def test_decoder_reads_forced_tokens_and_then_its_own_choices(tmp_path):
    models.write_tokenizer(tmp_path)
    models.write_json(
        tmp_path / "generation_config.json", {"decoder_start_token_id": 9, "forced_decoder_ids": [[1, 7]]}
    )
    encoder = Session(models.save(models.text_encoder(), tmp_path / "encoder_model.onnx"))
    inputs, session, builder = build(models.save(models.decoder(cross=True), tmp_path / "decoder_model_merged.onnx"))
    sample = inputs.samples[1]
    assert sample.tokens[0, :2].tolist() == [9, 7]
    assert sample.tokens[0, 2:].tolist() == sample.play(session)["logits"][0, 1:-1].argmax(-1).tolist()
    states = builder.build(encoder).samples[1].play(encoder)["last_hidden_state"]
    np.testing.assert_allclose(sample.feed["encoder_hidden_states"], states, atol=1e-6)


def test_decoder_without_a_tokenizer_samples_the_same_text_each_time(tmp_path):
    path = models.save(models.decoder(), tmp_path / "model.onnx")
    first, again = ([one.tokens.tolist() for one in build(path)[0].samples] for _ in range(2))
    assert first == again
    assert first[0] != first[1]


def test_arrays_give_some_inputs_and_the_rest_follow(tmp_path):
    np.savez(tmp_path / "batch.npz", input_ids=np.arange(12, dtype=np.int32).reshape(2, 6))
    inputs, session, _ = build(models.save(models.decoder(), tmp_path / "model.onnx"), tmp_path / "batch.npz")
    (sample,) = inputs.samples
    assert sample.tokens.tolist() == np.arange(12).reshape(2, 6).tolist()
    assert sample.play(session)["logits"].shape == (2, 6, models.VOCABULARY)


@pytest.mark.parametrize(
    ("sizes", "shape", "sees_the_edge"),
    [
        ({"size": {"height": 8, "width": 12}}, (8, 12), True),
        ({"size": {"shortest_edge": 10}, "do_center_crop": True, "crop_size": 8}, (8, 8), False),
        ({"size": {"shortest_edge": 8}, "crop_pct": 0.8}, (8, 8), False),
        ({"size": {"shortest_edge": 10}}, (10, 30), True),
    ],
)
def test_images_follow_the_preprocessor(tmp_path, sizes, shape, sees_the_edge):
    models.write_json(tmp_path / "preprocessor_config.json", {"image_mean": [0.5] * 3, "image_std": [0.25] * 3} | sizes)
    pixels = np.zeros((40, 120, 3), np.uint8) + np.uint8([255, 0, 51])
    pixels[:, :20] = 0
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    inputs, _, _ = build(models.save(models.image_classifier(), tmp_path / "model.onnx"), tmp_path / "photo.png")
    values = inputs.samples[0].feed["pixel_values"]
    assert values.shape == (1, 3, *shape)
    np.testing.assert_allclose(values[0, :, -1, -1], [2, -2, -1.2], atol=1e-6)
    assert (values[0, 0, 0, 0] < 0) == sees_the_edge


def test_without_a_preprocessor_the_config_gives_the_size_of_synthetic_images(tmp_path):
    models.write_json(tmp_path / "config.json", {"vision_config": {"image_size": 32}})
    inputs, _, builder = build(models.save(models.image_classifier(), tmp_path / "model.onnx"))
    assert inputs.samples[0].feed["pixel_values"].shape == (1, 3, 32, 32)
    assert "onnxq used synthetic images" in builder.notes[0]


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_audio_becomes_whispers_features_at_any_sample_rate(tmp_path, rate):
    models.write_json(tmp_path / "preprocessor_config.json", {"feature_extractor_type": "WhisperFeatureExtractor"})
    tone = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(rate // 2) / rate)
    soundfile.write(tmp_path / "tone.wav", np.stack([tone, tone], axis=1), rate, "FLOAT")
    inputs, _, _ = build(models.save(models.audio_encoder(), tmp_path / "model.onnx"), tmp_path / "tone.wav")
    features = inputs.samples[0].feed["input_features"]
    assert features.shape == (1, 80, 100)
    # From transformers' WhisperFeatureExtractor, for this tone at 16 kHz.
    np.testing.assert_allclose(features[0, 24:29, 20], [1.1422, 1.3411, 1.4397, 1.2833, -0.5603], atol=1e-3)


def test_piper_gets_padded_phoneme_ids_and_no_noise(tmp_path):
    table = {"_": [0], "^": [1], "$": [2], "a": [14], "b": [15]}
    models.write_json(tmp_path / "voice.onnx.json", {"phoneme_id_map": table})
    (tmp_path / "phonemes.txt").write_text("ab")
    inputs, _, _ = build(models.save(models.voice(), tmp_path / "voice.onnx"), tmp_path / "phonemes.txt")
    assert {name: value.tolist() for name, value in inputs.samples[0].feed.items()} == {
        "input": [[1, 0, 14, 0, 15, 0, 2]],
        "input_lengths": [7],
        "scales": [0, 1, 0],
    }


def test_kokoro_gets_the_voice_for_the_length_of_its_text(tmp_path):
    net = models.Net()
    net.op("Mul", "style", "speed", out="waveform")
    specs = [("input_ids", models.I64, 1, "length"), ("style", models.F32, 1, 4), ("speed", models.F32, 1)]
    model = net.model([models.value(*spec) for spec in specs], [models.value("waveform", models.F32, 1, 4)])
    models.write_json(tmp_path / "tokenizer.json", {"model": {"vocab": {"$": 0, " ": 16, "a": 43}}})
    (tmp_path / "voices").mkdir()
    np.arange(40, dtype=np.float32).tofile(tmp_path / "voices/a.bin")
    (tmp_path / "phonemes.txt").write_text("a a")
    inputs, session, _ = build(models.save(model, tmp_path / "onnx/model.onnx"), tmp_path / "phonemes.txt")
    assert inputs.samples[0].feed["input_ids"].tolist() == [[0, 43, 16, 43, 0]]
    assert inputs.samples[0].play(session)["waveform"].tolist() == [[12, 13, 14, 15]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", "{", "config.json cannot be read as JSON"),
        ("config.json", "[]", "does not hold a JSON object"),
        ("config.json", '{"vocab_size": "many"}', "its inputs cannot be built"),
        ("tokenizer.json", '{"model": 3}', "is not a tokenizer"),
    ],
)
def test_broken_configuration_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(Error, match=message):
        build(models.save(models.text_encoder(), tmp_path / "model.onnx"))
