"""Read the values in a JSON or JSON Lines stream one at a time, each with its line number."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

MOST_CHARACTERS = 256 * 2**20
_TOO_LARGE = f"a record is over the limit of {MOST_CHARACTERS >> 20} MB"
_NOT_SPACE = re.compile(r"\S")

type Values = Iterator[tuple[int, Any]]
"""Line numbers, each with the value there or with the `ValueError` that says why it is unreadable."""


def sequences(stream: IO[bytes], *, by_line: bool) -> Iterator[Values]:
    """Yield the stream's lines, or the items of each list in it, or its values if it opens with no list."""
    text = io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")  # a bad byte costs one line
    if by_line and not _is_indented(text):
        yield _lines(text)
    else:
        text.reconfigure(errors="strict")
        scanner = _Scanner(text)
        while not scanner.has_ended:
            yield scanner.sequence()


def _is_indented(text: IO[str]) -> bool:
    first = next(filter(str.strip, iter(partial(text.readline, MOST_CHARACTERS), "")), "")
    text.seek(0)
    return first.rstrip().endswith(("[", "{", ","))


def _lines(text: IO[str]) -> Values:
    for number, line in enumerate(iter(partial(text.readline, MOST_CHARACTERS), ""), 1):
        if len(line) == MOST_CHARACTERS:
            yield number, ValueError(_TOO_LARGE)
            return
        try:
            if line.strip():
                yield number, json.loads(line.encode().decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            yield number, _explained(error)


def _explained(error: ValueError | RecursionError) -> ValueError:
    if isinstance(error, UnicodeError):
        return ValueError("the text is not UTF-8")
    if isinstance(error, json.JSONDecodeError):
        return ValueError(f"not JSON: {error.msg}")
    return error if isinstance(error, ValueError) else ValueError("nested too deeply")


class _Scanner:
    """Hand `json` one item of a list at a time, so that the list is never held whole.

    ijson streams too, but gives no line numbers, and refuses or alters the NaN and the lone surrogates that
    `json.dump` writes.
    """

    def __init__(self, text: IO[str]) -> None:
        self._text, self._buffer, self._position, self._line = text, "", 0, 1
        self.has_ended = False

    def sequence(self) -> Values:
        try:
            if self._peek() == "[":
                yield from self._items()
            else:
                while self._peek():
                    yield self._line, self._value()
            self.has_ended = not self._peek()
        except (ValueError, RecursionError) as error:
            self.has_ended = True
            yield self._line, _explained(error)

    def _peek(self) -> str:
        """Skip white space and return the next character, or "" at the end."""
        while not (found := _NOT_SPACE.search(self._buffer, self._position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def _items(self) -> Values:
        while self._peek() != "]":
            self._advance(self._position + 1)  # past the bracket or the comma
            if self._peek() != "]":
                yield self._line, self._value()
            if self._peek() not in (",", "]"):
                raise ValueError("not JSON: a list lacks a comma, or its end")
        self._advance(self._position + 1)

    def _value(self) -> Any:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._read_more()):
                    self._advance(error.pos)
                    raise
            else:
                self._advance(end)
                return value

    def _advance(self, position: int) -> None:
        self._line += self._buffer.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        rest = self._buffer[self._position :]
        if len(rest) > MOST_CHARACTERS:
            raise ValueError(_TOO_LARGE)
        if more := self._text.read(max(2**16, len(rest))):  # doubling keeps a large record linear
            self._buffer, self._position = rest + more, 0
        return bool(more)
