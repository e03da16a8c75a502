"""The examples in the docs."""

import re
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FILE_NAME = re.compile(r"# (\w+\.\w+)\n")


def _fenced(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def blocks(page, language):
    """Return the text of each of the page's blocks in `language`."""
    return [text for kind, text in _fenced(page) if kind == language]


def files(page):
    """Return the files that the reader is to save, by name: the blocks that begin with `# NAME`."""
    return {named[1]: text for _, text in _fenced(page) if (named := FILE_NAME.match(text))}


def program(page):
    """Return the page's other `python` blocks, as one program."""
    return "\n".join(text for text in blocks(page, "python") if not FILE_NAME.match(text))


def shown_output(page):
    """Return what the page says its program prints: each `text` block that follows a `python` block."""
    pairs = pairwise(_fenced(page))
    return "".join(text for (before, _), (kind, text) in pairs if (before, kind) == ("python", "text"))
