"""Any value as plain data that packs to the same bytes in every process, whatever its depth."""

import dataclasses
import json
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from operator import itemgetter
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
_ANY_CONTAINER = (*_SEQUENCES, Mapping, Set, BaseModel, SimpleNamespace)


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


def plain_leaf(value: object) -> object:
    """For the packer, so that one date among a million rows does not cost a walk."""
    if isinstance(value, Enum):
        return plain(value, NO_OMISSIONS)
    if _is_container(value):
        raise TypeError("it may hide a cycle")
    return _leaf(value, NO_OMISSIONS)


class _Frame:
    """A container on the way down, collecting the plain forms of its parts."""

    __slots__ = ("done", "height", "keys", "parts", "source", "weight")

    def __init__(self, source: object, parts: Iterator[object], keys: list[str] | None = None) -> None:
        self.source, self.parts, self.keys = source, parts, keys
        self.done: list[object] = []
        self.height = self.weight = 1

    def take(self, form: object, height: int, weight: int) -> None:
        self.done.append(form)
        self.height = max(self.height, height + 1)
        self.weight += weight

    def close(self) -> tuple[object, int, int]:
        form: object = self.done
        if self.keys is not None:
            form = dict(zip(self.keys, self.done, strict=True))
        elif not isinstance(self.source, _SEQUENCES):
            form = _tagged("unordered", b"".join(sorted(map(pack, self.done))))
        if self.height >= MOST_DEPTH or (self.weight > _MOST_WEIGHT and self.height > 2):
            return _tagged("folded", pack(form)), 0, 1
        return form, self.height, self.weight


def _walk(root: object, omissions: Omissions) -> object:
    stack = [_Frame([], iter([root]))]
    open_at: dict[int, int] = {}
    closed: dict[int, tuple[object, int, int]] = {}
    alive = []  # an id is unique only while its object lives
    while True:
        frame = stack[-1]
        for part in frame.parts:
            while isinstance(part, Enum):
                part = part.value
            if omissions.keys and isinstance(part, str) and part.lstrip()[:1] in ("{", "["):
                part = parsed(part)
            if not _is_container(part):
                frame.done.append(_leaf(part, omissions))
                frame.weight += 1
            elif id(part) in closed:
                frame.take(*closed[id(part)])
            elif id(part) in open_at:
                frame.done.append(_tagged("cycle", b"%d" % (len(stack) - open_at[id(part)])))
            else:
                alive.append(part)
                open_at[id(part)] = len(stack)
                stack.append(_open(part, omissions))
                break
        else:
            if len(stack) == 1:
                return frame.done[0]
            closed[id(frame.source)] = stack.pop().close()
            stack[-1].take(*closed[id(frame.source)])


def _is_container(value: object) -> bool:
    if value is None or isinstance(value, str | int | float | type):
        return False
    return isinstance(value, _ANY_CONTAINER) or dataclasses.is_dataclass(value)


def _open(container: Any, omissions: Omissions) -> _Frame:
    if isinstance(container, (*_SEQUENCES, Set)):
        return _Frame(container, iter(container))
    items = [item for item in _items(container) if item[0] not in omissions.keys]
    if all(isinstance(key, str) and _is_encodable(key) for key, _ in items):
        items.sort(key=itemgetter(0))  # a cycle must be met at the same place, whatever the order of keys
        return _Frame(container, map(itemgetter(1), items), [str.__str__(key) for key, _ in items])
    return _Frame(container, iter(items))


def _items(record: Any) -> Iterator[tuple[Any, object]]:
    if isinstance(record, Mapping):
        return iter(record.items())
    if isinstance(record, BaseModel):
        return BaseModel.__iter__(record)
    if isinstance(record, SimpleNamespace):
        return iter(vars(record).items())
    return ((field.name, getattr(record, field.name)) for field in dataclasses.fields(record))


def _leaf(value: Any, omissions: Omissions) -> object:
    if isinstance(value, str):
        text = str.__str__(value)
        for mask in omissions.masks:
            text = mask.sub("", text)
        return text if _is_encodable(text) else _tagged("text", text.encode(errors="surrogatepass"))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if -(2**63) <= value < 2**64 else _tagged("int", hex(value).encode())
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
