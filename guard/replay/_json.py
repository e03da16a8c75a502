"""The values in a JSON or JSON Lines stream, one at a time, each with its line."""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from guard.replay._formats import NOT_A_RUN, is_run
from guard.replay._messages import is_message

MOST_BYTES = 256 * 2**20
_TOO_LARGE = f"a record is over the limit of {MOST_BYTES >> 20} MB"

Found = tuple[int, Any]
"""A line number, and the value there or the `ValueError` in its place."""


def _fault(error: Exception) -> ValueError:
    if isinstance(error, UnicodeError):
        return ValueError("the text is not UTF-8")
    return ValueError(
        "nested too deeply"
        if isinstance(error, RecursionError)
        else f"not JSON: {getattr(error, 'msg', error)}"
    )


def lines(stream: IO[bytes]) -> Iterator[Found]:
    for number, line in enumerate(iter(lambda: stream.readline(MOST_BYTES), b""), 1):
        if len(line) == MOST_BYTES:
            yield number, ValueError(_TOO_LARGE)
            return
        try:
            if text := line.decode("utf-8-sig").strip():
                yield number, json.loads(text)
        except (ValueError, RecursionError) as error:
            yield number, _fault(error)


def document(stream: IO[bytes]) -> Iterator[Found]:
    """A list of runs is never held whole. After a syntax error there is no telling where the next begins."""
    reader = _Reader(io.TextIOWrapper(stream, "utf-8-sig"))
    try:
        while sign := reader.peek():
            yield from records(reader.items()) if sign == "[" else [(reader.line, reader.value())]
    except json.JSONDecodeError as error:
        yield reader.line + error.doc.count("\n", reader.position, error.pos), _fault(error)
    except (ValueError, RecursionError) as error:
        yield reader.line, _fault(error)


def records(found: Iterator[Found]) -> Iterator[Found]:
    """Messages with no run beside them are one run, unless a line is unreadable: it would be another run."""
    messages: list[Found] = []
    has_runs = has_faults = False
    for line, value in found:
        if isinstance(value, ValueError):
            has_faults = True
        elif is_run(value):
            yield from ((stray, ValueError(NOT_A_RUN)) for stray, _ in messages)
            messages, has_runs = [], True
        elif not has_runs and (messages or is_message(value)):
            messages.append((line, value))
            continue
        else:
            value = ValueError(NOT_A_RUN)
        yield line, value
    if messages and not has_faults:
        yield messages[0][0], [message for _, message in messages]


class _Reader:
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
        """The next character that is not white space, or "" at the end."""
        while not (sign := re.compile(r"\S").search(self._buffer, self.position)):
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""
        self._advance(sign.start())
        return sign[0]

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

    def items(self) -> Iterator[Found]:
        sign = ","
        while sign == ",":
            self._advance(self.position + 1)
            if (sign := self.peek()) != "]":
                yield self.line, self.value()
                sign = self.peek()
        if sign != "]":
            raise ValueError("a list lacks a comma, or its end")
        self._advance(self.position + 1)
