"""One self-contained HTML page. All text is escaped here, and the page may load and run nothing."""

import base64
from collections.abc import Iterable
from html import escape
from typing import NamedTuple, TypeAlias

import pandas as pd

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 68rem; margin: 2rem auto;
  padding: 0 1rem; }
h2 { margin-top: 2.6rem; border-bottom: 1px solid #ccc; }
h3 { margin: 1.8rem 0 .4rem; }
p { max-width: 52rem; color: #444; overflow-wrap: anywhere; }
nav a { display: block; color: #0072b2; }
img { max-width: 100%; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid #e4e4e4;
  white-space: pre-line; }
th { background: #f4f6f8; }
"""


class Heading(NamedTuple):
    text: str
    level: int = 3


class Picture(NamedTuple):
    png: bytes
    description: str


Part: TypeAlias = Heading | Picture | pd.DataFrame | str


def _row(tag: str, cells: Iterable[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def _html(number: int, part: Part) -> str:
    if isinstance(part, Heading):
        return f'<h{part.level} id="part-{number}">{escape(part.text)}</h{part.level}>'
    if isinstance(part, Picture):
        source, width = base64.b64encode(part.png).decode(), int.from_bytes(part.png[16:20]) * 3 // 4
        return f'<img alt="{escape(part.description)}" width="{width}" src="data:image/png;base64,{source}">'
    if isinstance(part, pd.DataFrame):
        rows = "\n".join(_row("td", row) for row in part.to_numpy(object))
        return f'<div class="table"><table>{_row("th", part.columns)}\n{rows}</table></div>'
    return f"<p>{escape(part)}</p>"


def page(title: str, parts: list[Part]) -> str:
    chapters = [(n, part.text) for n, part in enumerate(parts) if isinstance(part, Heading) and part.level == 2]
    links = "".join(f'<a href="#part-{n}">{escape(text)}</a>' for n, text in chapters)
    body = "\n".join(_html(n, part) for n, part in enumerate(parts))
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{escape(title)}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">\n'
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><style>{STYLE}</style></head>\n'
        f"<body><h1>{escape(title)}</h1>\n<nav>{links}</nav>\n{body}\n</body></html>\n"
    )
