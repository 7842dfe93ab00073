"""What changed in the user's terms, against answers that are worked out by hand."""

import numpy as np
import pytest
import soundfile
import verify_models as models
from onnxq._verify import build_report, verify
from onnxq._verify import table as terminal
from onnxq._verify.tasks.words import word_errors, words_of
from PIL import Image
from verify_tables import WORDS, constants, labels, lookup, table, verified

MOODS = labels("NEGATIVE", "POSITIVE")
TAGS = labels("O", "B-PER", "I-PER", "B-LOC")


def classifier(**rows):
    return lookup(pooled=True, logits=table(2, **{"she": [0, 3], "he": [3, 0], "it": [0, 0.01]} | rows))


def tagger(**rows):
    return lookup(logits=table(4, **{"she": [0, 5, 0, 0], "had": [0, 0, 5, 0], "program": [0, 0, 0, 5]} | rows))


def test_flipped_label_is_shown_with_the_accuracy_of_both(tmp_path):
    rows = [{"text": "she", "label": "positive"}, {"text": "he", "label": 0}, {"text": "it", "label": "1"}]
    rows.append({"text": "she she", "label": "Negative"})
    _, variant = verified(tmp_path, classifier(), classifier(it=[0.01, 0]), rows, MOODS)
    task = variant["task"]
    assert (task["name"], task["count"], task["total"]) == ("classification", 1, 4)
    shown = {key: task["examples"][0][key] for key in ("input", "expected", "actual", "reference")}
    assert shown == {"input": "it", "expected": "POSITIVE (50%)", "actual": "NEGATIVE (50%)", "reference": "POSITIVE"}
    assert "line 3" in task["examples"][0]["source"]
    assert [task["accuracy"][side]["value"] for side in ("reference", "variant", "loss")] == [0.75, 0.5, 0.25]


def test_variant_that_fails_the_task_is_not_good_though_its_distance_is_tiny(tmp_path):
    report, variant = verified(tmp_path, classifier(), classifier(it=[0.01, 0]), ["she", "he", *["it"] * 8], MOODS)
    assert variant["metrics"]["kl"] < 1e-4
    assert (variant["verdict"], variant["certain"]) == ("poor", True)
    assert "8 of 10 labels flipped" in variant["reason"]
    assert report["passed"]


@pytest.mark.parametrize(("count", "verdict", "certain"), [(8, "fair", False), (100, "good", True)])
def test_task_overrules_a_distance_once_there_are_enough_samples(tmp_path, count, verdict, certain):
    _, variant = verified(tmp_path, classifier(), classifier(she=[0, 1]), ["she", "he"] * (count // 2), MOODS)
    assert 0.05 < variant["metrics"]["kl"] < 0.25
    assert (variant["verdict"], variant["certain"]) == (verdict, certain)
    assert ("too few samples to tell" in variant["reason"]) != certain


def test_labels_that_the_model_lacks_give_a_note_and_no_accuracy(tmp_path):
    rows = [{"text": "she", "label": "happy"}, {"text": "he", "label": 7}]
    report, variant = verified(tmp_path, classifier(), classifier(), rows, MOODS)
    assert variant["task"]["accuracy"] is None
    assert any("'happy'" in note and "NEGATIVE, POSITIVE" in note for note in report["notes"])


def test_several_labels_at_once(tmp_path):
    rows = [{"text": "she he", "label": [1, 1]}, {"text": "she", "label": ["POSITIVE"]}]
    config = MOODS | {"problem_type": "multi_label_classification"}
    _, variant = verified(tmp_path, classifier(), classifier(he=[-1, 0]), rows, config)
    assert variant["task"]["count"] == 1
    assert [variant["task"]["accuracy"][side]["value"] for side in ("reference", "variant")] == [1, 0.5]


def test_output_that_the_task_does_not_read_is_still_judged(tmp_path):
    def model(sign):
        return lookup(pooled=True, logits=table(2, she=[0, 3], he=[3, 0]), extra=sign * table(2, she=[1, 2], he=[2, 1]))

    _, variant = verified(tmp_path, model(1), model(-1), ["she", "he"] * 50, MOODS)
    assert (variant["task"]["count"], variant["verdict"]) == (0, "poor")
    assert "cosine is -1" in variant["reason"]


def test_folders_of_pictures_name_their_classes(tmp_path):
    model = models.image_classifier()
    models.write_json(tmp_path / "config.json", labels(*(f"kind {number}, other {number}" for number in range(10))))
    models.save(model, tmp_path / "model.onnx")
    models.save(models.rounded(model), tmp_path / "model_quantized.onnx")
    for number in range(10):
        (tmp_path / f"data/Kind_{number}").mkdir(parents=True)
        Image.new("RGB", (8, 8), "red").save(tmp_path / f"data/Kind_{number}/a.png")
    task = verify(tmp_path, data=tmp_path / "data", layers=False)["models"][0]["variants"][0]["task"]
    assert task["accuracy"]["reference"]["value"] == pytest.approx(0.1)  # one picture, under every name
    assert verify(tmp_path, layers=False)["models"][0]["variants"][0]["task"] is None  # synthetic ones show nothing


def test_entities_are_whole_spans(tmp_path):
    rows = [{"tokens": ["she", "had", "a", "program"], "ner_tags": ["B-PER", "I-PER", "O", "B-LOC"]}]
    rows.append({"tokens": ["the", "program"], "ner_tags": [0, 0]})
    _, variant = verified(tmp_path, tagger(), tagger(had=[5, 0, 0, 0]), rows, TAGS)
    task = variant["task"]
    assert (task["count"], task["total"]) == (1, 3)
    assert task["examples"][0]["expected"] == task["examples"][0]["reference"] == "she had [PER], program [LOC]"
    assert task["examples"][0]["actual"] == "she [PER], program [LOC]"
    assert [task["accuracy"][side]["value"] for side in ("reference", "variant")] == pytest.approx([0.8, 0.4])
    assert variant["verdict"] == "poor"


def test_text_without_entities_cannot_tell(tmp_path):
    model = tagger(the=[1, 0, 0, 0])
    _, variant = verified(tmp_path, model, models.rounded(model), ["the time", "of the"], TAGS)
    assert not variant["certain"]
    assert "nothing to count" in variant["reason"]


def test_answer_to_a_question_comes_from_the_passage(tmp_path):
    def reader(end):
        return lookup(start_logits=table(1, she=9, time=1)[:, 0], end_logits=table(1, she=9, **{end: 1})[:, 0])

    single = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "?", "type_id": 0}}]
    template = {
        "type": "TemplateProcessing",
        "single": single,
        "pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}],
    }
    template["special_tokens"] = {"?": {"id": "?", "ids": [0], "tokens": ["?"]}}
    rows = [{"question": "she", "context": "the time was more", "answers": {"text": ["Time was"]}}]
    _, variant = verified(tmp_path, reader("was"), reader("more"), rows, tokenizer={"post_processor": template})
    example = variant["task"]["examples"][0]
    assert (example["expected"], example["actual"]) == ("time was", "time was more")
    assert variant["task"]["accuracy"]["loss"]["value"] == 1


def test_ranking_is_judged_within_each_query(tmp_path):
    def ranker(**scores):
        return lookup(pooled=True, logits=table(1, **{"he": 10, "the": 3, "of": 2, "to": 1} | scores))

    rows = [
        {"query": query, "passage": passage, "label": int(passage == "the")}
        for query, passages in (("she", ["the", "of", "to"]), ("he", ["to", "the"]))
        for passage in passages
    ]
    _, variant = verified(tmp_path, ranker(), ranker(of=3.5), rows)
    task = variant["task"]
    assert (task["name"], task["count"], task["total"]) == ("ranking", 1, 4)
    assert task["examples"][0]["actual"] == "1. (3.50) of\n2. (3.00) the\n3. (1.00) to"
    assert [task["accuracy"][side]["value"] for side in ("reference", "variant")] == [1, 0.5]


def test_neighbours_are_lost_though_every_cosine_is_high(tmp_path):
    def embedder(order):
        points = {WORDS[word]: [100, np.cos(place / 4), np.sin(place / 4)] for place, word in enumerate(order)}
        return lookup(last_hidden_state=table(3, **points))

    rows = [{"text": word, "label": index // 6} for index, word in enumerate(WORDS[:12])]
    _, kept = verified(tmp_path, embedder(range(12)), embedder(range(12)), rows)
    assert (kept["task"]["count"], kept["task"]["total"], kept["verdict"]) == (0, 36, "good")
    _, lost = verified(tmp_path, embedder(range(12)), embedder([5 * place % 12 for place in range(12)]), rows)
    assert lost["metrics"]["cosine"] > 0.999
    assert lost["task"]["changed"]["value"] > 0.5 and lost["verdict"] == "poor"
    assert lost["task"]["accuracy"]["variant"]["value"] < 0.6 < 0.8 < lost["task"]["accuracy"]["reference"]["value"]


def test_model_that_only_looks_like_an_embedder_keeps_its_distances(tmp_path):
    model = lookup(embedding=np.arange(len(WORDS) + 1, dtype=np.float32))  # as many numbers as tokens
    report, variant = verified(tmp_path, model, model, [" ".join(WORDS[count::-1]) for count in range(8)])
    assert (variant["task"], variant["verdict"]) == (None, "good")
    assert any("judged by distances alone" in note for note in report["notes"])


def test_letters_of_a_ctc_model_are_merged_into_words(tmp_path):
    def listener(*frames):
        net = models.Net()
        level = net.op("ReduceMean", "input_values", keepdims=0)
        net.op("Add", net.tensor("letters", 9 * np.eye(4, dtype=np.float32)[None, list(frames)]), level, out="logits")
        return net.model(
            [models.value("input_values", models.F32, 1, "n")], [models.value("logits", models.F32, 1, 7, 4)]
        )

    models.write_json(tmp_path / "config.json", {"architectures": ["TinyForCTC"], "pad_token_id": 0})
    models.write_json(tmp_path / "vocab.json", {"<pad>": 0, "|": 1, "A": 2, "L": 3})
    models.save(listener(2, 2, 3, 0, 3, 1, 2), tmp_path / "model.onnx")
    models.save(listener(2, 2, 3, 3, 3, 1, 2), tmp_path / "model_q4.onnx")
    soundfile.write(tmp_path / "a.wav", np.zeros(800), 16000)
    task = verify(tmp_path, data=tmp_path / "a.wav", layers=False)["models"][0]["variants"][0]["task"]
    assert (task["examples"][0]["expected"], task["examples"][0]["actual"], task["count"]) == ("ALL A", "AL A", 1)


def test_pixels_of_a_map_are_counted(tmp_path):
    classes = np.arange(16).reshape(4, 4) % 3
    maps = [np.eye(3)[one].transpose(2, 0, 1) for one in (classes, np.where(np.eye(4), (classes + 1) % 3, classes))]
    models.save(constants("picture", logits=maps[1:]), tmp_path / "model_q4.onnx")
    np.savez(tmp_path / "a.npz", picture=[[0]])
    models.save(constants("picture", logits=maps[:1]), tmp_path / "model.onnx")
    task = verify(tmp_path, data=tmp_path / "a.npz", layers=False)["models"][0]["variants"][0]["task"]
    assert (task["count"], task["total"]) == (4, 16)


def test_boxes_match_by_class_and_overlap_in_any_order(tmp_path):
    cat, dog, faint_dog, nothing = [9, 0, 0], [0, 9, 0], [0, 2.5, 0], [0, 0, 9]
    left, right, nudged = [0.2, 0.5, 0.2, 0.2], [0.8, 0.5, 0.2, 0.2], [0.22, 0.5, 0.2, 0.2]
    model = constants("picture", logits=[[cat, dog], [cat, nothing], [dog, nothing]], pred_boxes=[[left, right]] * 3)
    variant = constants(
        "picture",
        logits=[[faint_dog, cat], [nothing, cat], [cat, nothing]],
        pred_boxes=[[right, nudged], [left, right], [left, right]],
    )
    models.write_json(tmp_path / "config.json", labels("cat", "dog"))
    models.save(variant, tmp_path / "model_q4.onnx")
    (tmp_path / "data").mkdir()
    for index in range(3):
        np.savez(tmp_path / f"data/{index}.npz", picture=[[index]])
    report = verify(models.save(model, tmp_path / "model.onnx"), data=tmp_path / "data", layers=False)
    task = report["models"][0]["variants"][0]["task"]
    assert (task["name"], task["count"], task["total"]) == ("object detection", 4, 6)
    assert [example["changed"] for example in task["examples"]] == [True, True, False]


def test_generated_text_parts_at_the_token_that_differs(tmp_path):
    def writer(**others):
        following = {"she": "had", "had": "more", "more": "time", "time": "after"} | others
        rows = {word: np.eye(len(WORDS) + 1)[WORDS.index(then) + 1] for word, then in following.items()}
        return lookup(logits=table(len(WORDS) + 1, **rows))

    config = {"architectures": ["TinyForCausalLM"], "eos_token_id": WORDS.index("after") + 1}
    _, variant = verified(tmp_path, writer(), writer(more="program", program="after"), ["she", "had more"], config)
    task = variant["task"]
    assert (task["name"], task["count"], task["total"]) == ("text generation", 1, 3)
    example = task["examples"][1]
    assert [example[key] for key in ("input", "expected", "actual")] == ["she", "had more time", "had more program"]
    assert (example["first_difference"], example["shared"]) == (2, "had more")
    text = terminal.render(build_report(tmp_path, [], data=tmp_path / "data.jsonl", layers=False))
    assert "from token 1: had more\n      fp32: time\n      q4:   program" in text


def test_transcripts_of_encoder_decoder_and_both(tmp_path):
    models.write_tokenizer(tmp_path)
    models.write_json(tmp_path / "preprocessor_config.json", {"feature_extractor_type": "WhisperFeatureExtractor"})
    models.write_json(tmp_path / "config.json", {"max_target_positions": 12})
    encoder = models.audio_encoder()
    decoder = models.changed(models.decoder(cross=True), lambda w: w * (np.arange(64) <= len(WORDS)), "lm_head.weight")
    models.save(encoder, tmp_path / "encoder_model.onnx")
    models.save(decoder, tmp_path / "decoder_model_merged.onnx")
    models.save(encoder, tmp_path / "encoder_model_q4.onnx")
    models.save(models.damaged(decoder, "lm_head"), tmp_path / "decoder_model_merged_q4.onnx")
    (tmp_path / "data").mkdir()
    soundfile.write(tmp_path / "data/a.wav", np.sin(np.arange(16000) / 5), 16000)

    def tasks():
        report = verify(tmp_path, data=tmp_path / "data", layers=False)
        return [entry["variants"][0]["task"] for entry in (*report["models"], *report["chains"])]

    (tmp_path / "data/a.txt").write_text(tasks()[0]["examples"][0]["expected"].upper() + ".")
    same, other, both = tasks()
    assert (same["name"], same["count"], same["accuracy"]["variant"]["value"]) == ("transcription", 0, 0)
    assert other["changed"]["value"] == both["changed"]["value"] == other["accuracy"]["variant"]["value"] > 0.5


@pytest.mark.parametrize(
    ("reference", "heard", "errors"),
    [
        ("It's a dog, Sir.", "its a dog sir", (0, 4)),
        ("a b c d", "a x c", (2, 4)),
        ("a b", "x a b y z", (3, 2)),
        ("", "a", (1, 0)),
        ("今天下雨", "今天下雪", (1, 4)),
    ],
)
def test_word_errors(reference, heard, errors):
    assert word_errors(words_of(reference), words_of(heard)) == errors
