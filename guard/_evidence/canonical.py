"""Any value as plain data that packs to the same bytes in every process, whatever its depth."""

import dataclasses
import json
import os
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

import ormsgpack
from pydantic import AnyUrl, BaseModel
from xxhash import xxh3_128_digest

MOST_DEPTH = 32
_MOST_WEIGHT = 100_000

PACKING = (
    ormsgpack.OPT_SORT_KEYS
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
pack = partial(ormsgpack.packb, option=PACKING)

# Only these are trusted to show their whole value; a DataFrame's text, say, is cut short.
_SHOWN_WHOLE = (date, time, timedelta, Decimal, Fraction, complex, UUID, PurePath, AnyUrl, range, type)
_SEQUENCES = (list, tuple, deque)
_ALWAYS_PLAIN = frozenset({type(None), bool, float})
_LEAST_INT, _MOST_INT = -(2**63), 2**64 - 1

_Contents = Iterator[object] | dict[Any, object]
"""A container's parts, or a copy of its fields."""
_Closed = tuple[object, int, int]
"""A container's plain form, its height, and its weight: the number of parts at all depths."""


class Omissions(NamedTuple):
    """What a tool rule leaves out."""

    keys: frozenset[str]
    masks: tuple[re.Pattern[str], ...]


NO_OMISSIONS = Omissions(frozenset(), ())


def parsed(text: str) -> object:
    """The value of JSON text; any other text as it is."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def plain(value: object, omissions: Omissions) -> object:
    try:
        return _walk(value, omissions)
    except Exception:  # users' objects can raise anything, and that must not end their turn
        return _unstable()


def plain_leaf(value: Any) -> object:
    """For the packer, so that one date among a million rows does not cost a walk."""
    if isinstance(value, Enum):
        return plain(value, NO_OMISSIONS)
    if _reader(value.__class__):
        raise TypeError("it may hide a cycle")
    return _leaf(value, NO_OMISSIONS)


def opened(value: Any) -> object:
    """A record's fields as they are, in a dict; otherwise `plain_leaf`."""
    read = None if isinstance(value, Enum) else _reader(value.__class__)
    return fields if read and isinstance(fields := read(value), dict) else plain_leaf(value)


class _Frame:
    """A container on the way down, collecting the plain forms of its parts."""

    __slots__ = ("below", "done", "height", "keys", "parts", "source")

    def __init__(self, source: object, parts: Iterator[object], keys: list[str] | None = None) -> None:
        self.source, self.parts, self.keys = source, parts, keys
        self.done: list[object] = []
        self.height, self.below = 1, 0

    def take(self, closed: _Closed) -> None:
        form, height, weight = closed
        self.done.append(form)
        self.below += weight
        if height >= self.height:
            self.height = height + 1

    def close(self) -> _Closed:
        form: object = self.done
        if self.keys is not None:
            form = dict(zip(self.keys, self.done, strict=True))
        elif not isinstance(self.source, _SEQUENCES):
            form = _tagged("unordered", b"".join(sorted(map(pack, self.done))))
        weight = len(self.done) + self.below
        if self.height >= MOST_DEPTH or (weight >= _MOST_WEIGHT and self.height > 2):
            return _tagged("folded", pack(form)), 0, 0
        return form, self.height, weight


def _walk(root: object, omissions: Omissions) -> object:
    stack = [_Frame([], iter([root]))]
    open_at: dict[int, int] = {}
    closed: dict[int, _Closed] = {}
    alive = []  # an id is unique only while its object lives
    omitted, masks = omissions
    while True:
        frame = stack[-1]
        done = frame.done
        part: Any
        for part in frame.parts:
            # Most parts are plain already, and are spared any call.
            kind = type(part)
            if kind is str:
                if part.isascii() and not masks and not (omitted and ("{" in part or "[" in part)):
                    done.append(part)
                    continue
            elif kind in _ALWAYS_PLAIN or (kind is int and _LEAST_INT <= part <= _MOST_INT):
                done.append(part)
                continue
            while isinstance(part, Enum):
                part = part.value
            if omitted and isinstance(part, str) and part.lstrip()[:1] in ("{", "["):
                part = parsed(part)
            if not (read := _reader(part.__class__)):
                done.append(_leaf(part, omissions))
            elif (identity := id(part)) in closed:
                frame.take(closed[identity])
            elif identity in open_at:
                done.append(_tagged("cycle", b"%d" % (len(stack) - open_at[identity])))
            else:
                alive.append(part)
                open_at[identity] = len(stack)
                stack.append(_open(part, read(part), omitted))
                break
        else:
            stack.pop()
            if not stack:
                return done[0]
            closed[id(frame.source)] = result = frame.close()
            stack[-1].take(result)


@lru_cache(1024)
def _reader(kind: Any) -> Callable[[Any], _Contents] | None:
    """What takes a container of this class apart; `None` if it is no container."""
    if issubclass(kind, str | int | float | type):
        return None
    if issubclass(kind, (*_SEQUENCES, Set)):
        return iter
    if kind is dict:
        return dict.copy
    if issubclass(kind, Mapping):
        return lambda mapping: dict(mapping.items())
    if issubclass(kind, BaseModel):
        return partial(_model_fields, frozenset(kind.model_fields))
    if issubclass(kind, SimpleNamespace):
        return lambda namespace: dict(vars(namespace))
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
        return lambda record: {name: getattr(record, name) for name in names}
    return None


def _model_fields(declared: frozenset[str], model: BaseModel) -> dict[str, object]:
    fields = vars(model)
    if declared.issuperset(fields) and not model.__pydantic_extra__:
        return fields.copy()  # the same, in a fifth of the time
    return dict(BaseModel.__iter__(model))


def _open(container: object, contents: _Contents, omitted: frozenset[str]) -> _Frame:
    if not isinstance(contents, dict):
        return _Frame(container, contents)
    for key in omitted:
        contents.pop(key, None)
    try:
        "".join(contents).encode()
    except (TypeError, UnicodeEncodeError):  # a key that is not text
        return _Frame(container, iter(contents.items()))
    keys = sorted(contents)  # a cycle must be met at the same place, whatever the order of keys
    return _Frame(container, map(contents.__getitem__, keys), list(map(str.__str__, keys)))


def _leaf(value: Any, omissions: Omissions) -> object:
    if isinstance(value, str):
        text = str.__str__(value)
        for mask in omissions.masks:
            text = mask.sub("", text)
        return text if _is_encodable(text) else _tagged("text", text.encode(errors="surrogatepass"))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if _LEAST_INT <= value <= _MOST_INT else _tagged("int", hex(value).encode())
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _leaf(bytes(value).decode("latin-1"), omissions) if omissions.masks else bytes(value)
    if isinstance(value, BaseException):
        return _tagged(type(value).__qualname__, pack(_leaf(str(value), omissions)))
    if isinstance(value, _SHOWN_WHOLE):
        return _tagged(type(value).__qualname__, str(value).encode(errors="surrogatepass"))
    return _buffer(value)


def _buffer(value: Any) -> object:
    """An array, NumPy's included. Anything else has no stable form."""
    view = memoryview(value)
    return _unstable() if "O" in view.format else _tagged(f"{view.format}{view.shape}", view.tobytes())


def _is_encodable(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _tagged(kind: str, content: bytes) -> object:
    return ormsgpack.Ext(1, kind.encode() + xxh3_128_digest(content))


def _unstable() -> object:
    return _tagged("unstable", os.urandom(16))
