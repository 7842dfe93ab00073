"""The frame of a report as one HTML page that has no script and loads nothing."""

from __future__ import annotations

import html
from collections.abc import Iterable
from pathlib import Path

from .._files import replacing
from .._terminal import printable
from ..errors import Error

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2330; --soft: #5b6575; --line: #dde1e8; --paper: #fff; --tint: #f3f5f8;
  --good: #17794a; --fair: #946200; --bad: #c0342b; --bar: #3f6fc4; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ef; --soft: #9aa5b5; --line: #333b49; --paper: #14181f;
  --tint: #1e242e; --good: #55c78d; --fair: #e0b04a; --bad: #f2796f; --bar: #6f9be8; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper); max-width: 1100px;
  margin: 0 auto; padding: 24px 20px 60px; overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 0; } h2 { margin: 40px 0 0; padding-top: 20px; border-top: 2px solid var(--line); }
h3 { font-size: 15px; margin: 22px 0 8px; } .soft, .legend { color: var(--soft); margin: 2px 0 12px; }
pre { background: var(--tint); padding: 12px 14px; border-radius: 6px; white-space: pre-wrap; margin: 0; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 10px; text-align: right; border-bottom: 1px solid var(--line); white-space: nowrap; }
th { color: var(--soft); font-weight: 500; } th:first-child, td:first-child { text-align: left; }
.names { font-size: 13px; } .names td:first-child { white-space: normal; } .chosen { background: var(--tint); }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 0 36px; }
.good { color: var(--good); fill: var(--good); } .fair { color: var(--fair); fill: var(--fair); }
.poor, .suspect, .failed { color: var(--bad); fill: var(--bad); } .bar { fill: var(--bar); }
svg { width: 100%; font-size: 11px; overflow: visible; } .axis { fill: var(--soft); } .grid { stroke: var(--line); }
.label { fill: var(--ink); font-size: 12px; } .curve { fill: none; stroke: var(--bar); stroke-width: 1.5; }
.lead { stroke: var(--soft); } .zone { fill: var(--good); opacity: .08; }
.bytes { display: grid; grid-template-columns: fit-content(30%) 1fr auto; gap: 7px 12px; align-items: center; }
.bytes b { font-weight: 400; text-align: right; } .stack { display: flex; height: 18px; }
.legend { margin-top: 10px; font-size: 13px; } .legend span { margin-right: 16px; display: inline-block; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 5px; }
.f32 { background: #3f6fc4; } .f16 { background: #62b6cb; } .int { background: #e39a3b; } .rest { background: #98a1af; }
.reasons { display: grid; grid-template-columns: fit-content(30%) 1fr; gap: 4px 16px; margin: 0; } dd { margin: 0; }
dt { font-weight: 600; } dt span { font-weight: 400; } .unknown { color: var(--soft); fill: var(--soft); }
.examples table { table-layout: fixed; min-width: 560px; font-size: 14px; margin-bottom: 12px; }
.examples :is(td, th) { text-align: left; white-space: pre-wrap; vertical-align: top; }
.examples small { display: block; color: var(--soft); }
mark { color: inherit; background: color-mix(in srgb, var(--fair) 28%, transparent); border-radius: 2px; }
mark.first { background: color-mix(in srgb, var(--bad) 35%, transparent); }
summary { cursor: pointer; padding: 6px 0; }
"""


def check_destination(path: Path) -> None:
    """Finds a wrong path before the models have run."""
    if not path.absolute().parent.is_dir():
        raise Error(f"{path}: its folder does not exist", "create the folder, or give --html another path")
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise Error(f"{path} exists and is not a page, so it is not replaced", "give --html a name that ends in .html")


def write(text: str, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def document(title: str, body: str) -> str:
    """``title`` is text, and ``body`` is markup."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(title)}</title><style>{_STYLE}</style></head><body>
{body}</body></html>
"""


def escape(text: str) -> str:
    return html.escape(printable(text))


def cells(texts: Iterable[str]) -> str:
    return "".join(f"<td>{escape(text)}</td>" for text in texts)


def html_table(header: list[str], rows: list[str]) -> str:
    titles = "".join(f"<th>{title}</th>" for title in header)
    return f'<div class="scroll"><table><tr>{titles}</tr>{"".join(rows)}</table></div>'
