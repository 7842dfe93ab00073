"""The HTML report, as Chromium renders it."""

import pytest
import verify_models as models
from browser import HOSTILE, measure
from onnxq._verify import verify
from onnxq._verify.examples import _marked_list
from onnxq._verify.naming import model_name
from verify_tables import labels, lookup, table, verified

FILE_NAME = '<b onclick="x">\'model'


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    model = models.mlp(names=("first", HOSTILE, "last"))
    models.save(models.in_float16(model), folder / f"{FILE_NAME}_fp16.onnx")
    models.save(models.damaged(models.stored_as_int8(model), HOSTILE), folder / f"{FILE_NAME}_q4.onnx")
    report = verify(models.save(model, folder / f"{FILE_NAME}.onnx"), html=folder / "report.html", threads=1)
    return report, measure(
        folder,
        headings='texts("h2")',
        suspects='texts("tr.suspect td:first-child")',
        bars="""boxes("[aria-label='error by layer'] rect.suspect")""",
        stacks='all(".stack").map((stack) => [...stack.children].reduce((sum, piece) => sum + piece.offsetWidth, 0))',
    )


def test_hostile_names_stay_text(rendered):
    _, page = rendered
    assert page["suspects"] == [HOSTILE]
    assert page["headings"] == [FILE_NAME]
    assert page["title"].endswith(f"{FILE_NAME}.onnx")
    assert not [name for name in page["attributes"] if name.startswith("on")]


def test_page_is_self_contained(rendered):
    _, page = rendered
    assert not {"script", "link", "img", "iframe"} & set(page["tags"])
    assert not {"src", "href"} & set(page["attributes"])


def test_smaller_and_worse_variant_is_drawn_left_and_above(rendered):
    _, page = rendered
    points = dict(zip(page["labels"], page["points"], strict=True))
    assert points["q4"]["x"] < points["fp16"]["x"]
    assert points["q4"]["y"] < points["fp16"]["y"]


def test_damaged_layer_stands_out(rendered):
    _, page = rendered
    assert [bar["height"] > 40 for bar in page["bars"]] == [True, True]


def test_bars_of_bytes_are_in_proportion_and_nothing_overflows(rendered):
    report, page = rendered
    (model,) = report["models"]
    shares = [one["size"] / model["reference"]["size"] for one in (model["reference"], *model["variants"])]
    assert [width / page["stacks"][0] for width in page["stacks"]] == pytest.approx(shares, abs=0.02)
    assert page["overflow"] == 0


def test_examples_and_reasons_are_shown_as_text_without_a_local_path(tmp_path):
    def classifier(it):
        return lookup(pooled=True, logits=table(2, she=[0, 3], it=it))

    (tmp_path / "model_fp16.onnx").write_bytes(b"")
    config = labels("calm", HOSTILE) | {"_name_or_path": "acme/moods"}
    rows = [{"text": "she", "label": 1}, {"text": f"it {HOSTILE}", "label": 1}]
    verified(tmp_path, classifier([0, 1]), classifier([1, 0]), rows, config, html=tmp_path / "report.html")
    page = measure(
        tmp_path, heading='texts("h1")', reasons='texts("dd")', row='texts(".examples td")', marks='texts("mark")'
    )
    assert (page["title"], page["heading"]) == ("onnxq verify: acme/moods", ["acme/moods"])
    assert "model_fp16.onnx" in page["reasons"][0] and "1 of 2 labels flipped" in page["reasons"][1]
    assert f"it {HOSTILE}" in page["row"][0] and page["row"][1:3] == [f"{HOSTILE} (73%)", "calm (73%)"]
    assert page["marks"][-1] == "calm"
    assert not {"script", "img"} & set(page["tags"]) and page["overflow"] == 0
    assert str(tmp_path) not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("folder", "config", "name"),
    [
        ("models/mine", {"_name_or_path": "/home/someone/checkpoint"}, "mine"),
        ("models/mine", {"_name_or_path": "./out/checkpoint"}, "mine"),
        ("hub/models--acme--moods/snapshots/0123abcd", {}, "acme/moods"),
    ],
)
def test_name_is_never_a_path(tmp_path, folder, config, name):
    models.write_json(tmp_path / folder / "config.json", config)
    assert model_name(tmp_path / folder, tmp_path / folder / "onnx/model.onnx") == name


def test_list_marks_the_items_that_moved_and_not_those_with_another_score():
    marked = _marked_list("1. (3.10) a\n2. (2.00) <b>\n3. (1.00) c", "1. (-3.50) a\n2. (2.00) c")
    assert marked == "1. (3.10) a\n<mark>2. (2.00) &lt;b&gt;</mark>\n<mark>3. (1.00) c</mark>"
