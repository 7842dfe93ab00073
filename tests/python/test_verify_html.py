"""The HTML report, as Chromium renders it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
import verify_models as models
from onnxq._verify import verify

HOSTILE = "</title></text></svg>\"'><img src=x onerror=document.title=1><script>document.title=1</script>&amp;"
FILE_NAME = '<b onclick="x">\'model'

# The report has no script, so a frame around it takes the measurements.
INSPECTOR = """<iframe src="report.html" width="1100" height="900" onload="inspect(this.contentDocument)"></iframe>
<script>
function inspect(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const boxes = (selector) => all(selector).map((element) => element.getBoundingClientRect().toJSON());
  document.body.textContent = JSON.stringify({
    tags: [...new Set(all("*").map((element) => element.localName))],
    attributes: [...new Set(all("*").flatMap((element) => element.getAttributeNames()))],
    title: page.title,
    headings: all("h2").map((element) => element.textContent),
    suspects: all("tr.suspect td:first-child").map((element) => element.textContent),
    points: boxes("[aria-label='size against error'] circle"),
    labels: all("[aria-label='size against error'] .label").map((element) => element.textContent),
    bars: boxes("[aria-label='error by layer'] rect.suspect"),
    stacks: all(".stack").map((stack) => [...stack.children].reduce((sum, piece) => sum + piece.offsetWidth, 0)),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}
</script>"""


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    model = models.mlp(names=("first", HOSTILE, "last"))
    models.save(models.in_float16(model), folder / f"{FILE_NAME}_fp16.onnx")
    models.save(models.damaged(models.stored_as_int8(model), HOSTILE), folder / f"{FILE_NAME}_q4.onnx")
    report = verify(models.save(model, folder / f"{FILE_NAME}.onnx"), html=folder / "report.html", threads=1)

    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert browser, "these tests need Chromium on the PATH"
    (folder / "inspector.html").write_text(f"<!doctype html><meta charset=utf-8><body>{INSPECTOR}")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags,
        f"--user-data-dir={folder / 'profile'}",
        "--dump-dom",
        (folder / "inspector.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout
    return report, json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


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
