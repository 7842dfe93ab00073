"""Measures a report as Chromium renders it."""

import html
import json
import os
import re
import shutil
import subprocess

# A report has no script, so a frame around it takes the measurements.
FRAME = """<!doctype html><meta charset=utf-8><body>
<iframe src="report.html" width="1100" height="900" onload="inspect(this.contentDocument)"></iframe>
<script>
function inspect(page) {
  const all = (selector) => [...page.querySelectorAll(selector)];
  const boxes = (selector) => all(selector).map((element) => element.getBoundingClientRect().toJSON());
  const texts = (selector) => all(selector).map((element) => element.textContent);
  document.body.textContent = JSON.stringify({
    tags: [...new Set(all("*").map((element) => element.localName))],
    attributes: [...new Set(all("*").flatMap((element) => element.getAttributeNames()))],
    title: page.title,
    points: boxes("[aria-label='size against error'] circle"),
    labels: texts("[aria-label='size against error'] .label"),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    MORE
  });
}
</script>"""

HOSTILE = "</title></text></svg>\"'><img src=x onerror=document.title=1><script>document.title=1</script>&amp;"


def measure(folder, **expressions):
    """The frame's measurements of folder/report.html, and the values of more JavaScript expressions."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert browser, "these tests need Chromium on the PATH"
    frame = folder / "inspector.html"
    frame.write_text(FRAME.replace("MORE", ",".join(f"{name}: {code}" for name, code in expressions.items())))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *flags, f"--user-data-dir={folder / 'profile'}", "--dump-dom", frame.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=180).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
