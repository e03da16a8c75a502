"""Hold Lua as a list of tokens, each of which knows its file and line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_TOKEN = re.compile(
    r"""--(?!\[=*\[).*
      | '(?:\\.|[^'\\])*' | "(?:\\.|[^"\\])*"
      | [0-9](?:[eE][-+]|[\w.])* | \[=*\[ | [.:]?\w+ | \.\.\.? | [=~<>]= | \S
    """,
    re.VERBOSE,
)
OPERATORS = frozenset({"+", "-", "*", "/", "%", "^", "..", "==", "~=", "<", "<=", ">", ">=", "and", "or"})
_OPENING_WORDS = {"not", "if", "elseif", "while", "until", "for", "in", "local", "return"}
_WITHIN_A_STATEMENT = OPERATORS | _OPENING_WORDS | set("#=,({[")
BLOCK_DEPTH = {"function": 1, "if": 1, "do": 1, "repeat": 1, "end": -1, "until": -1}


class Token(NamedTuple):
    """A word of Lua. A field is one word with its dot, and a module's name has its `definition`."""

    word: str
    origin: str
    definition: Definition | None = None


type Code = list[Token]


@dataclass(slots=True, eq=False)
class Definition:
    """The expression that gives one of a module's names its value."""

    code: Code = field(default_factory=list)

    @property
    def is_function(self) -> bool:
        return bool(self.code) and self.code[0].word == "function"


def tokens(line: str, origin: str) -> Code:
    return [Token(word, origin) for word in _TOKEN.findall(line) if not word.startswith("--")]


def file_tokens(text: str, path: str) -> Iterator[Token]:
    for number, line in enumerate(text.splitlines(), 1):
        for token in tokens(line, f"{path}:{number}"):
            if token.word.endswith(("[[", "=[")) or token.word == ";":
                raise SyntaxError(f"{token.origin}: the linker reads no long brackets and no semicolons")
            yield token


def starts_statement(code: Code, position: int) -> bool:
    """Tell whether a name at this position would begin a statement."""
    return position == 0 or code[position - 1].word not in _WITHIN_A_STATEMENT
