"""Converts any value to its canonical form: plain data that packs to the same bytes in every process."""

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

# A container this tall or this large is folded: its hash stands in for it.
FOLD_HEIGHT = 32
_FOLD_SIZE = 100_000

PACK_OPTIONS = (
    ormsgpack.OPT_SORT_KEYS
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
pack = partial(ormsgpack.packb, option=PACK_OPTIONS)

# Only these are trusted to show their whole value; a DataFrame's text, say, is cut short.
_IDENTIFIED_BY_STR = (date, time, timedelta, Decimal, Fraction, complex, UUID, PurePath, AnyUrl, range, type)
_SEQUENCES = (list, tuple, deque)
_ALWAYS_CANONICAL = frozenset({type(None), bool, float})
_MIN_INT, _MAX_INT = -(2**63), 2**64 - 1

_Contents = Iterator[object] | dict[Any, object]
"""A container gives either its items one by one, or a copy of its fields."""
_Subtree = tuple[object, int, int]
"""A finished container has a canonical form, a height, and a size, which counts parts at all depths."""


class Omissions(NamedTuple):
    """Holds the keys and the text patterns that a tool rule leaves out of a fingerprint."""

    keys: frozenset[str]
    masks: tuple[re.Pattern[str], ...]


NO_OMISSIONS = Omissions(frozenset(), ())


def json_or_text(text: str) -> object:
    """Returns the value that the text encodes, or the text itself if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def canonical_form(value: object, omissions: Omissions) -> object:
    """Returns the value's canonical form. A value that has none gets a form that equals no other."""
    try:
        return _walk(value, omissions)
    except Exception:  # users' objects can raise anything, and that must not end their turn
        return _unique_form()


def canonical_leaf(value: Any) -> object:
    """Converts one value that the packer does not know, such as a date, and refuses a container."""
    if isinstance(value, Enum):
        return canonical_form(value, NO_OMISSIONS)
    if _contents_reader(value.__class__):
        raise TypeError("it may hide a cycle")
    return _scalar_form(value, NO_OMISSIONS)


def fields_or_leaf(value: Any) -> object:
    """Returns a record's fields, unconverted, as a dict, and converts anything else as a leaf."""
    read = None if isinstance(value, Enum) else _contents_reader(value.__class__)
    return fields if read and isinstance(fields := read(value), dict) else canonical_leaf(value)


class _OpenContainer:
    """Collects the canonical forms of a container's parts while the walk is inside it."""

    __slots__ = ("forms", "height", "keys", "nested_size", "parts", "source")

    def __init__(self, source: object, parts: Iterator[object], keys: list[str] | None = None) -> None:
        self.source, self.parts, self.keys = source, parts, keys
        self.forms: list[object] = []
        self.height, self.nested_size = 1, 0

    def add(self, subtree: _Subtree) -> None:
        form, height, size = subtree
        self.forms.append(form)
        self.nested_size += size
        if height >= self.height:
            self.height = height + 1

    def finish(self) -> _Subtree:
        form: object = self.forms
        if self.keys is not None:
            form = dict(zip(self.keys, self.forms, strict=True))
        elif not isinstance(self.source, _SEQUENCES):
            form = _tagged_hash("unordered", b"".join(sorted(map(pack, self.forms))))
        size = len(self.forms) + self.nested_size
        if self.height >= FOLD_HEIGHT or (size >= _FOLD_SIZE and self.height > 2):
            return _tagged_hash("folded", pack(form)), 0, 0
        return form, self.height, size


def _walk(root: object, omissions: Omissions) -> object:
    """Converts a value depth first, without recursion, and visits a shared container only once."""
    stack = [_OpenContainer([], iter([root]))]
    depth_of: dict[int, int] = {}
    finished: dict[int, _Subtree] = {}
    alive = []  # an id is unique only while its object lives
    omitted, masks = omissions
    while True:
        container = stack[-1]
        forms = container.forms
        part: Any
        for part in container.parts:
            # Most parts are canonical already, and are spared any call.
            kind = type(part)
            if kind is str:
                if part.isascii() and not masks and not (omitted and ("{" in part or "[" in part)):
                    forms.append(part)
                    continue
            elif kind in _ALWAYS_CANONICAL or (kind is int and _MIN_INT <= part <= _MAX_INT):
                forms.append(part)
                continue
            while isinstance(part, Enum):
                part = part.value
            if omitted and isinstance(part, str) and part.lstrip()[:1] in ("{", "["):
                part = json_or_text(part)
            if not (read := _contents_reader(part.__class__)):
                forms.append(_scalar_form(part, omissions))
            elif (identity := id(part)) in finished:
                container.add(finished[identity])
            elif identity in depth_of:
                forms.append(_tagged_hash("cycle", b"%d" % (len(stack) - depth_of[identity])))
            else:
                alive.append(part)
                depth_of[identity] = len(stack)
                stack.append(_open(part, read(part), omitted))
                break
        else:
            stack.pop()
            if not stack:
                return forms[0]
            finished[id(container.source)] = result = container.finish()
            stack[-1].add(result)


@lru_cache(1024)
def _contents_reader(kind: Any) -> Callable[[Any], _Contents] | None:
    """Returns the function that reads a container of this class, or `None` if it is not a container."""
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


def _open(container: object, contents: _Contents, omitted: frozenset[str]) -> _OpenContainer:
    if not isinstance(contents, dict):
        return _OpenContainer(container, contents)
    for key in omitted:
        contents.pop(key, None)
    try:
        "".join(contents).encode()
    except TypeError, UnicodeEncodeError:  # a key that is not text
        return _OpenContainer(container, iter(contents.items()))
    keys = sorted(contents)  # a cycle must be met at the same place, whatever the order of keys
    return _OpenContainer(container, map(contents.__getitem__, keys), list(map(str.__str__, keys)))


def _scalar_form(value: Any, omissions: Omissions) -> object:
    if isinstance(value, str):
        text = str.__str__(value)
        for mask in omissions.masks:
            text = mask.sub("", text)
        return text if _is_encodable(text) else _tagged_hash("text", text.encode(errors="surrogatepass"))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if _MIN_INT <= value <= _MAX_INT else _tagged_hash("int", hex(value).encode())
    if isinstance(value, float):
        return float(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _scalar_form(bytes(value).decode("latin-1"), omissions) if omissions.masks else bytes(value)
    if isinstance(value, BaseException):
        return _tagged_hash(type(value).__qualname__, pack(_scalar_form(str(value), omissions)))
    if isinstance(value, _IDENTIFIED_BY_STR):
        return _tagged_hash(type(value).__qualname__, str(value).encode(errors="surrogatepass"))
    return _buffer_form(value)


def _buffer_form(value: Any) -> object:
    """Hashes an array, NumPy's included, and raises `TypeError` for what is not a buffer."""
    view = memoryview(value)
    return (
        _unique_form() if "O" in view.format else _tagged_hash(f"{view.format}{view.shape}", view.tobytes())
    )


def _is_encodable(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _tagged_hash(kind: str, content: bytes) -> object:
    return ormsgpack.Ext(1, kind.encode() + xxh3_128_digest(content))


def _unique_form() -> object:
    return _tagged_hash("unstable", os.urandom(16))
