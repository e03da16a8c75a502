"""Reads the values in a JSON or JSON Lines stream one at a time, each with its line number."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from guard.replay._formats import NOT_A_RUN, is_run
from guard.replay._messages import is_message

MOST_BYTES = 256 * 2**20
_TOO_LARGE = f"a record is over the limit of {MOST_BYTES >> 20} MB"

NumberedValue = tuple[int, Any]
"""Pairs a line number with the value there, or with the `ValueError` that says why it is unreadable."""


def _explained(error: Exception) -> ValueError:
    if isinstance(error, UnicodeError):
        return ValueError("the text is not UTF-8")
    return ValueError(
        "nested too deeply"
        if isinstance(error, RecursionError)
        else f"not JSON: {getattr(error, 'msg', error)}"
    )


def lines(stream: IO[bytes]) -> Iterator[NumberedValue]:
    """Yields the value on each line, and goes on after a bad one."""
    for number, line in enumerate(iter(lambda: stream.readline(MOST_BYTES), b""), 1):
        if len(line) == MOST_BYTES:
            yield number, ValueError(_TOO_LARGE)
            return
        try:
            if text := line.decode("utf-8-sig").strip():
                yield number, json.loads(text)
        except (ValueError, RecursionError) as error:
            yield number, _explained(error)


def document(stream: IO[bytes]) -> Iterator[NumberedValue]:
    """Yields the values in a JSON file, and the runs of a list one by one. A syntax error ends the file."""
    reader = _ValueReader(io.TextIOWrapper(stream, "utf-8-sig"))
    try:
        while character := reader.peek():
            yield from records(reader.items()) if character == "[" else [(reader.line, reader.value())]
    except json.JSONDecodeError as error:
        yield reader.line + error.doc.count("\n", reader.position, error.pos), _explained(error)
    except (ValueError, RecursionError) as error:
        yield reader.line, _explained(error)


def records(values: Iterator[NumberedValue]) -> Iterator[NumberedValue]:
    """Yields the runs among the values, and an error for each value that is not one.

    Messages with no run beside them make up one run, which is dropped if any of its lines is unreadable.
    """
    messages: list[NumberedValue] = []
    has_runs = has_errors = False
    for line, value in values:
        if isinstance(value, ValueError):
            has_errors = True
        elif is_run(value):
            yield from ((stray, ValueError(NOT_A_RUN)) for stray, _ in messages)
            messages, has_runs = [], True
        elif not has_runs and (messages or is_message(value)):
            messages.append((line, value))
            continue
        else:
            value = ValueError(NOT_A_RUN)
        yield line, value
    if messages and not has_errors:
        yield messages[0][0], [message for _, message in messages]


class _ValueReader:
    """Hands `json` one item of a list at a time, so that the list is never held whole.

    ijson streams too, but it gives no line numbers, and refuses the NaN and Infinity that `json.dump` writes.
    """

    def __init__(self, text: IO[str]) -> None:
        self._text, self._buffer, self.position, self.line = text, "", 0, 1

    def _read_more(self) -> bool:
        rest = self._buffer[self.position :]
        if len(rest) > MOST_BYTES:
            raise ValueError(_TOO_LARGE)
        if more := self._text.read(max(2**16, len(rest))):  # doubling keeps a large record linear
            self._buffer, self.position = rest + more, 0
        return bool(more)

    def _advance(self, position: int) -> None:
        self.line += self._buffer.count("\n", self.position, position)
        self.position = position

    def peek(self) -> str:
        """Skips white space and returns the next character, or "" at the end."""
        while not (character := re.compile(r"\S").search(self._buffer, self.position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(character.start())
        return character[0]

    def value(self) -> Any:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._buffer, self.position)
            except json.JSONDecodeError as error:
                may_be_cut = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                if not (may_be_cut and self._read_more()):
                    raise
            else:
                self._advance(end)
                return value

    def items(self) -> Iterator[NumberedValue]:
        character = ","
        while character == ",":
            self._advance(self.position + 1)
            if (character := self.peek()) != "]":
                yield self.line, self.value()
                character = self.peek()
        if character != "]":
            raise ValueError("a list lacks a comma, or its end")
        self._advance(self.position + 1)
