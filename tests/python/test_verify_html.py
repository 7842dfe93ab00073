"""The HTML report, as Chromium renders it."""

import pytest
import verify_models as models
from browser import HOSTILE, measure
from onnxq._verify import verify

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
