"""`onnxq tune` spends bytes on the sensitive weights, keeps its budget, and can be replayed."""

import itertools
import json
import re
from pathlib import Path

import harness
import numpy as np
import onnxq
import pytest
import verify_models as models
from browser import HOSTILE, measure
from calibrating import mean_error, new_graph, save_feeds
from onnxq import reports
from onnxq._tune.allocation import Ladder, Option
from test_api import assert_has_type
from test_command import run

WIDTH = 128
LOUDNESS = {"quiet": 0.001, "soft": 0.1, "softer": 0.03, HOSTILE: 1}


def unequal_sum(output="logits"):
    g = new_graph()
    x = g.input("x", ["n", WIDTH])
    terms = [
        g.op("Mul", g.op("Tanh", g.linear(x, name, WIDTH, WIDTH)), g.constant(size)) for name, size in LOUDNESS.items()
    ]
    g.output(g.op("Sum", *terms, out=output), ["n", WIDTH])
    return g.model()


def feeds(seed, count=16):
    rng = np.random.default_rng(seed)
    return [{"x": rng.standard_normal((32, WIDTH), np.float32)} for _ in range(count)]


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("given")
    return harness.save(unequal_sum(), folder), save_feeds(feeds(0), folder / "feeds")


def tune(given, folder, **options):
    return onnxq.tune(given[0], folder, data=given[1], threads=1, **options)


@pytest.fixture(scope="module")
def tuned(given, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    return folder, tune(given, folder, max_size="50kB", html=folder / "report.html")


def test_bits_go_where_they_matter(given, tuned, tmp_path):
    _, report = tuned
    assert_has_type(report, reports.TuneReport)
    schemes = {weight["name"]: weight["scheme"].split(",")[0] for weight in report["weights"]}
    assert (schemes["quiet"], schemes[HOSTILE]) == ("q2", "int8")
    uniform = harness.quantize(given[0], tmp_path, "--calibration", report["calibration"], modes=["q4"])["q4"]
    assert uniform.stat().st_size == report["uniform"]["bytes"]
    assert mean_error(report["paths"][0], given[0], feeds(1)) < 0.3 * mean_error(uniform, given[0], feeds(1))


def test_the_recipe_gives_the_same_bytes(given, tuned, tmp_path):
    _, report = tuned
    harness.run(
        "quantize", given[0], "-o", tmp_path, "--recipe", report["recipe"], "--calibration", report["calibration"]
    )
    assert (tmp_path / "model_q4.onnx").read_bytes() == Path(report["paths"][0]).read_bytes()


def test_the_page_shows_the_curve_and_keeps_names_as_text(tuned):
    page = measure(tuned[0], names='texts(".names td:first-child")', curves='boxes("polyline.curve")')
    assert page["names"][0] == HOSTILE
    assert not {"script", "link", "img", "iframe"} & set(page["tags"])
    points = dict(zip(page["labels"], page["points"], strict=True))
    assert points["tuned"]["y"] > points["calibrated q4"]["y"]
    (curve,) = page["curves"]
    assert curve["left"] < points["tuned"]["x"] < curve["right"]
    assert page["overflow"] == 0


def test_no_size_budget_is_exceeded_and_more_is_better(given, tmp_path):
    errors = []
    for budget in (36_000, 41_000, 77_777, 200_000):
        report = tune(given, tmp_path, max_size=budget)
        assert Path(report["paths"][0]).stat().st_size == report["bytes"] <= budget
        errors.append(report["error"])
    assert errors == sorted(errors, reverse=True)


@pytest.mark.parametrize("limit", [1e-3, 1e-5])
def test_an_error_budget_holds_on_other_data(given, tmp_path, limit):
    report = tune(given, tmp_path / "out", max_kl=limit)
    assert limit / 10 < report["error"] <= limit
    others = save_feeds(feeds(1), tmp_path / "others")
    assert onnxq.verify(given[0], report["paths"], data=others, max_kl=1.2 * limit, layers=False, threads=1)["passed"]


@pytest.mark.parametrize("budget", [{"max_size": 1000}, {"max_kl": 1e-30}])
def test_an_impossible_budget_names_one_that_can_be_met(given, tmp_path, budget):
    with pytest.raises(onnxq.Error) as caught:
        tune(given, tmp_path / "out", **budget)
    assert not (tmp_path / "out").exists()
    (name,) = budget
    nearest = json.loads(re.search(r"nearest possible budget is --[\w-]+ ([\d.e+-]+)", caught.value.hint)[1])
    report = tune(given, tmp_path / "out", **{name: nearest})
    assert 0.9 * nearest < report["bytes" if name == "max_size" else "error"] <= nearest


def test_embeddings_take_a_cosine(given, tmp_path):
    embedder = harness.save(unequal_sum("embedding"), tmp_path), given[1]
    with pytest.raises(onnxq.Error, match="--min-cosine"):
        tune(embedder, tmp_path / "out", max_kl=0.1)
    report = tune(embedder, tmp_path / "out", min_cosine=0.9999)
    assert report["metric"] == "1-cosine"
    assert 0 < report["error"] <= 1e-4


def test_the_target_limits_the_operators(given, tmp_path):
    report = tune(given, tmp_path, max_size="40kB", target="wasm")
    assert not harness.nodes(report["paths"][0], "MatMulNBits")


def test_the_command_tunes_an_encoder_with_its_decoder(tmp_path):
    repository, out = tmp_path / "repository", tmp_path / "out"
    models.save(models.text_encoder(), repository / "onnx" / "encoder_model.onnx")
    for name, form in (("decoder_model_merged", "merged"), ("decoder_model", "first")):
        models.save(models.decoder(form, cross=True), repository / "onnx" / f"{name}.onnx")
    models.write_tokenizer(repository)
    rng = np.random.default_rng(0)
    (tmp_path / "text.txt").write_text("\n".join(" ".join(rng.choice(models.WORDS, 20)) for _ in range(16)))
    result = run("tune", repository, "-o", out, "--max-kl", "0.01", "--data", tmp_path / "text.txt", "--threads", 1)
    assert result.returncode == 0, result.stderr
    assert "KL divergence" in result.stdout
    written = sorted(path.name for path in (out / "onnx").glob("*.onnx"))
    assert written == ["decoder_model_merged_q4.onnx", "encoder_model_q4.onnx"]
    replay = ["--recipe", out / "recipe.json", "--calibration", out / "calibration.safetensors"]
    harness.run("quantize", repository, "-o", tmp_path / "again", *replay)
    assert harness.contents(tmp_path / "again" / "onnx") == harness.contents(out / "onnx")


@pytest.mark.parametrize("budget", [[], ["--max-size", "1MB", "--max-kl", "1"], ["--max-size", "large"]])
def test_the_command_takes_one_budget(given, tmp_path, budget):
    assert run("tune", given[0], "-o", tmp_path, *budget).returncode == 2


@pytest.mark.parametrize("seed", range(10))
def test_no_choice_of_the_same_size_beats_a_rung(seed):
    rng = np.random.default_rng(seed)
    options = {
        ("model", str(weight)): [Option(str(index), *rng.random(2)) for index in range(4)] for weight in range(4)
    }
    totals = [
        (sum(option.size for option in choice), sum(option.error for option in choice))
        for choice in itertools.product(*options.values())
    ]
    ladder = Ladder(options)
    for rung in range(ladder.top + 1):
        chosen = [options[key][int(scheme)] for key, scheme in ladder.choice(rung).items()]
        assert sum(option.size for option in chosen) == pytest.approx(ladder.sizes[rung])
        assert min(error for size, error in totals if size <= ladder.sizes[rung] + 1e-9) == pytest.approx(
            ladder.errors[rung]
        )
