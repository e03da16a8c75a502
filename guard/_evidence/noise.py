"""Finds the noise in a tool's result: what changes from call to call though nothing has happened.

Each kind of noise is one pattern, which two engines share. pydantic's says within microseconds whether a text
has a match, but not where. Python's is a hundred times slower, so it is asked only about a text that has one.
The patterns therefore have no look-arounds, and their group `noise` tells a piece from what is around it.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

from pydantic_core import SchemaValidator, core_schema

EDGE = 1000
"""Noise is looked for in this many characters at each end of a text."""
MOST_PIECES = 5
"""A text with more pieces than this is data, such as a log or a list of ids."""

_MARK = "\0"
_ESCAPE = r"\\[nrt]"  # JSON text has these for white space

_DATE = r"(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T\x20]|[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}:)"
_CLOCK = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-6][0-9](?:[.,][0-9]{1,9})?)?"
_TIME = rf"""
    (?: ^ | {_ESCAPE} | [^A-Za-z0-9_.:] )  # not as in file.py:12:34
    (?P<noise>
        (?: {_DATE}? {_CLOCK} | [0-9]{{8}}T[0-9]{{6}} )
        (?: Z | \x20?[-+][0-9]{{2}}:?[0-9]{{2}} | \x20?[AaPp][Mm] )?
    )
    (?: $ | [^A-Za-z0-9:] | :$ | :[^0-9A-Fa-f] )  # nor as in a MAC address
"""

# A bare "m" may be metres or millions, so it counts only beside another unit.
_NUMBER = r"[0-9]{1,12}(?:[.,][0-9]{1,12}){0,3}"
_UNIT = r"(?:[nuµμm]?s|m?secs?|mins?|hrs?|(?:nano|micro|milli)?seconds?|minutes?|hours?)"
_DURATION = rf"""
    (?: ^ | {_ESCAPE} | [^A-Za-z0-9_.] )
    (?P<noise>
        (?: [0-9]{{1,4}}[dhm]\x20? ){{0,3}} {_NUMBER} (?: \x20?{_UNIT} | h )
      | [0-9]{{1,4}}h\x20?[0-9]{{1,2}}m
    ) \b
"""

_UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
_HEXADECIMAL = r"(?:0x)?[0-9A-Fa-f]{16,}"
_ID = rf"(?: ^ | {_ESCAPE} | [^A-Za-z0-9] ) (?P<noise> {_UUID} | {_HEXADECIMAL} ) (?: $ | [^A-Za-z0-9] )"

_PID = rf"(?: \b | {_ESCAPE} ) (?:pid|Pid|PID) \x20 (?P<noise> [0-9]{{1,10}} ) \b"

_QUOTE = r"""(?:\\?["'])"""
_FIELD = rf"""
    (?: (?: ^ | {_ESCAPE} | [^A-Za-z0-9_./] )  # not as in main.ts:12
        (?: ts | ms | pid | PID | [Tt]imestamp | [Ee]lapsed | [Dd]uration | [Tt]ook | [Ll]atency
          | (?: [Rr]equest | [Tt]race | [Mm]essage ) (?: [-_]id | [-_]?I[dD] )
        )
      | [A-Za-z0-9] (?: _ms | _at ) | [a-z0-9] (?: Ms | At )
    )
    {_QUOTE}? \x20? [:=] \x20{{0,8}}
    (?P<noise> {_QUOTE} [^"'\\\n]{{1,128}} {_QUOTE} | [-<]?[A-Za-z0-9][-A-Za-z0-9_.:+@]{{0,127}} )
"""

_KINDS = (_TIME, _DURATION, _ID, _PID, _FIELD)
_ANY_KIND = "|".join(f"(?:{kind})" for kind in _KINDS)

_NO_VALUE = re.compile("null|None|nil|[Tt]rue|[Ff]alse")
_PLAIN_NUMBER = re.compile("[0-9]+(?:[eE][0-9]{0,3})?")
_BARE_ID = re.compile(rf"""\s*["']?(?:{_UUID}|{_HEXADECIMAL})["']?\s*""")

type _Span = tuple[int, int]


def without_noise(text: str) -> str:
    """Returns the text with a mark for each piece of noise, or the text itself if it has none or is data."""
    is_short = len(text) <= 2 * EDGE
    edges = text if is_short else f"{text[:EDGE]}\n{text[-EDGE:]}"
    if not _tester(_ANY_KIND)(edges) or (is_short and _BARE_ID.fullmatch(text)):
        return text

    windows = [(0, len(text))] if is_short else [(0, EDGE), (len(text) - EDGE, len(text))]
    spans: list[_Span] = []
    for kind in _KINDS:
        if _tester(kind)(edges):
            spans += _spans(kind, text, windows)

    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:  # or else it is part of the last piece, as the time in `created_at` is
            kept.append(text[position:start])
        position = max(position, end)
    return _MARK.join([*kept, text[position:]]) if 0 < len(kept) <= MOST_PIECES else text


def _spans(kind: str, text: str, windows: list[_Span]) -> Iterator[_Span]:
    """Yields where the pieces of one kind are, until there are enough to show that the text is data."""
    search, count = _compiled(kind).search, 0
    not_noise = _PLAIN_NUMBER if kind is _ID else _NO_VALUE
    for position, limit in windows:
        while count <= MOST_PIECES and (found := search(text, position, limit)):
            start, position = found.span("noise")
            is_cut = position == limit < len(text)
            if not (is_cut or not_noise.fullmatch(found["noise"])):
                count += 1
                yield start, position


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.ASCII)


@cache
def _tester(pattern: str) -> Callable[[str], bool]:
    # A word boundary that knows Unicode would put pydantic's engine on its slow path.
    pattern = "(?x)" + pattern.replace("?P<noise>", "?:").replace(r"\b", r"(?-u:\b)")
    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
