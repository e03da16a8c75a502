"""Find the noise in a tool's result: what changes from call to call though nothing has happened.

Each kind of noise is one pattern, which two engines share. pydantic's tells within microseconds whether a
text may have a match, but not where. Python's is far slower, so it is asked only then. It skips ahead only to
a known first character, so each pattern begins with one, and its group `noise` is the piece itself.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

from pydantic_core import SchemaValidator, core_schema

EDGE = 1000
"""Noise is looked for in this many characters at each end of a text."""
MOST_PIECES = 5
"""A text with more pieces than this is data, such as a log or a list of ids."""

_DATE = r"(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T\x20]|[0-9]{2}/[A-Z][a-z]{2}/[0-9]{4}:)"
_CLOCK = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-6][0-9](?:[.,][0-9]{1,9})?)?"
_ZONE = r"(?:Z|UTC|GMT|\x20?[-+][0-9]{2}:?[0-9]{2}|\x20?[AaPp][Mm])"
_AFTER_A_WORD = r"(?<![0-9:]:) (?<!:[0-9A-Fa-f]{2}:) (?<!:[0-9A-Fa-f]{4}:)"  # and not in an address
_TIME = rf"""
    [^A-Za-z0-9_.] (?=[0-9]++[-/:T])
    (?: (?<!:) | (?=[0-9]{{4}})  # after a colon only with its date, so not as in file.py:12:34
      | (?=[0-9]{{2}}:[0-9]{{2}}:[0-9]{{2}}) {_AFTER_A_WORD}  # or with its seconds
    )
    (?P<noise> (?: {_DATE}? {_CLOCK} | [0-9]{{8}}T[0-9]{{6}} ) {_ZONE}? )
    (?![A-Za-z0-9]|:[0-9A-Fa-f]{{1,4}}\b)  # nor as in a MAC address
"""

_TIME_REPR = r"""
    (?P<noise> datetime\. (?: (?:date)?time\([0-9,\x20]{1,40}[0-9] | timedelta\([-a-z0-9=,\x20]{1,64}\) ) )
"""

# A bare "m" may be metres or millions, so it counts only beside another unit.
_NUMBER = r"[0-9]{1,12}(?:[.,][0-9]{1,12}){0,3}"
_UNIT = r"(?:[nuµμm]?s|m?[Ss]ecs?|[Mm]ins?|[Hh]rs?|(?i:(?:nano|micro|milli)?seconds?|minutes?|hours?))"
# Only the word before it tells "the 1980s" from "queued for 1980s".
_NO_DECADE = r"(?: (?![0-9]0s|[12][0-9]{2}0s) | (?<![Tt]he\x20) (?<!early\x20) (?<!late\x20) (?<!mid-) )"
_DURATION = rf"""
    [^A-Za-z0-9_.] (?=[0-9][0-9.,]{{0,50}}+\x20?[dhmnsuµμHMNS]) {_NO_DECADE}
    (?P<noise>
        (?: [0-9]{{1,4}}[dhm]\x20? ){{0,3}} {_NUMBER} (?: \x20?{_UNIT} | h )
      | [0-9]{{1,4}}h\x20?[0-9]{{1,2}}m
    ) \b
"""

_UUID = r"[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"
_HEXADECIMAL = r"(?:0x)?[0-9A-Fa-f]{16,}"
_ID = rf"""
    [^A-Za-z0-9] (?=[0-9A-Fa-fx]{{8}})
    (?![0-9]{{16,}}+[eE]?+[0-9]{{0,3}}+\b)  # not a plain number
    (?P<noise> {_UUID} | {_HEXADECIMAL} ) (?![A-Za-z0-9])
"""

_PID = r"(?: pid | Pid | PID ) (?<!\w...) \x20 (?P<noise> [0-9]{1,10} ) \b"

_QUOTE = r"""(?:\\?["'])"""
_VALUE = rf"""
    {_QUOTE}? \x20? [:=] \x20{{0,8}} (?!null\b|None\b|nil\b|[Tt]rue\b|[Ff]alse\b)
    (?P<noise> {_QUOTE} [^"'\\\n]{{1,128}} {_QUOTE} | [-<]?[A-Za-z0-9][-A-Za-z0-9_.:+@]{{0,127}} )
"""
_NAMED_FIELD = rf"""
    [^A-Za-z0-9_./] (?=[DELMPRTdelmprt])  # not as in main.ts:12
    (?: ts | ms | pid | PID | [Tt]imestamp | [Ee]lapsed | [Dd]uration | [Tt]ook | [Ll]atency
      | (?: [Rr]equest | [Tt]race | [Mm]essage ) (?: [-_]id | [-_]?I[dD] )
    ) {_VALUE}
"""
_SUFFIXED_FIELD = rf"(?: _ms | _at | Ms (?<=[a-z0-9]..) | At (?<=[a-z0-9]..) ) {_VALUE}"

_KINDS = (_TIME, _TIME_REPR, _DURATION, _ID, _PID, _NAMED_FIELD, _SUFFIXED_FIELD)
_ANY_KIND = "|".join(f"(?:{kind})" for kind in _KINDS)
# What a provider or MCP puts around a text: a key, or a text block. MCP may give the text twice.
_WRAPPING = r"""(?:
    [][{}:,"'\\\s]
  | (?: output | result | content | type | (?:input_|output_)?text | annotations | _?meta
      | is(?:E|_e)rror | structured(?:C|_c)ontent | null | None | [Ff]alse
    ) \b
)*+"""
_BARE_ID = rf"{_WRAPPING} ({_UUID}|{_HEXADECIMAL}) {_WRAPPING} (?: \1 {_WRAPPING} )?"
# A countdown is a poll that advances. It may be in several pieces, as in "4 min 31 s".
_OTHER_PIECE = rf"[0-9]+\x20?{_UNIT}"
_BEFORE_A_COUNTDOWN = re.compile(
    rf"""(?: \beta | remaining | time.?left ) [\x20:="'\\~]{{1,6}}
    (?: (?:in|about)\x20 )? (?: {_OTHER_PIECE},?\x20 )* \Z""",
    re.VERBOSE | re.IGNORECASE,
)
_AFTER_A_COUNTDOWN = re.compile(rf"(?:,? {_OTHER_PIECE}){{0,2}} (?:remaining|left|to go)\b", re.IGNORECASE)
_LONGEST_LEAD = 48
_COLOUR_END = re.compile(r"(\[[0-9;]{1,24})m")

_MARK = "\0"
_SEAM = "x"  # joins the two edges; being a letter, it spoils any piece that was cut


def without_noise(text: str) -> str:
    """Return the text with a mark for each piece of noise, or the text itself if it has none or is data."""
    edges = f" {text}" if len(text) <= 2 * EDGE else f" {text[:EDGE]}{_SEAM}{text[-EDGE:]}"
    has_escapes = "\\" in edges
    if has_escapes:  # the white space of JSON text
        edges = edges.replace(r"\n", "  ").replace(r"\r", "  ").replace(r"\t", "  ")
    # A colour's code ends in a letter, which would hide what follows.
    if "\x1b" in edges or (has_escapes and r"\u001b" in edges):
        edges = _COLOUR_END.sub(r"\1;", edges)
    if not _may_match(_ANY_KIND)(edges) or _compiled(_BARE_ID).fullmatch(edges):
        return text

    spans: list[tuple[int, int]] = []
    for kind in _KINDS:
        if _may_match(kind)(edges):
            found = list(islice(_spans(kind, edges, len(text)), MOST_PIECES + 1))
            if len(found) > MOST_PIECES:
                return text
            spans += found

    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:  # or else it is part of the last piece, as the time in `created_at` is
            kept.append(text[position:start])
        position = max(position, end)
    return _MARK.join([*kept, text[position:]]) if 0 < len(kept) <= MOST_PIECES else text


def _spans(kind: str, edges: str, length: int) -> Iterator[tuple[int, int]]:
    """Yield where the pieces of one kind are, in the text of this `length` whose edges these are."""
    for found in _compiled(kind).finditer(edges):
        start, end = found.span("noise")
        if kind in (_TIME, _DURATION) and _is_countdown(edges, start, end):
            continue
        if length <= 2 * EDGE or end <= EDGE + 1:
            yield start - 1, end - 1
        elif start > EDGE + 1:
            yield start + length - len(edges), end + length - len(edges)


def _is_countdown(text: str, start: int, end: int) -> bool:
    is_announced = _BEFORE_A_COUNTDOWN.search(text, start - _LONGEST_LEAD, start)
    return bool(is_announced or _AFTER_A_COUNTDOWN.match(text, end))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.ASCII)


@cache
def _may_match(pattern: str) -> Callable[[str], bool]:
    """Give the pattern to pydantic's engine, which has no look-arounds and is slow on Unicode's words."""
    pattern = re.sub(r"\(\?<?[=!][^()]*\)", "", pattern)
    pattern = pattern.replace("?P<noise>", "?:").replace(r"\b", r"(?-u:\b)")
    return SchemaValidator(core_schema.str_schema(pattern=f"(?x){pattern}")).isinstance_python
