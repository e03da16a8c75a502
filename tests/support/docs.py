"""The examples in the docs."""

import re
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def _fenced(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def blocks(page, language):
    """Return the text of each of the page's blocks in `language`."""
    return [text for kind, text in _fenced(page) if kind == language]


def shown_output(page):
    """Return what the page says its examples print: each `text` block that follows a `python` block."""
    pairs = pairwise(_fenced(page))
    return "".join(text for (before, _), (kind, text) in pairs if (before, kind) == ("python", "text"))
