"""Convert any value to its canonical form: plain data that packs to the same bytes in every process."""

import json
import logging
import os
import re
from collections.abc import Iterator
from enum import Enum
from functools import cache, partial
from typing import Any, NamedTuple

import ormsgpack
from xxhash import xxh3_128, xxh3_128_digest

from guard._evidence.contents import IDENTIFIED_BY_STR, Contents, contents_reader, extended_scalar_reader
from guard._evidence.packing import MAX_HEIGHT, pack, pack_into

# A container this large, or taller than the packer takes, is folded: its hash stands in for it.
FOLD_SIZE = 100_000
_LONGEST_MEMBER = 4096

_ALWAYS_CANONICAL = frozenset({type(None), bool, float})
_MIN_INT, _MAX_INT = -(2**63), 2**64 - 1

type _Subtree = tuple[object, int, int]
"""A finished container has a canonical form, a height, and a size, which counts parts at all depths."""


class Omissions(NamedTuple):
    """Hold the keys and the text patterns that a tool rule leaves out of a fingerprint."""

    keys: frozenset[str]
    masks: tuple[re.Pattern[str], ...]


NO_OMISSIONS = Omissions(frozenset(), ())


def is_like_json(text: str) -> bool:
    """Say whether the text begins as a JSON object or array does."""
    return text.lstrip().startswith(("{", "["))


def json_or_text(text: str) -> object:
    """Return the value that the text encodes, or the text itself if it is not JSON."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def canonical_form(value: object, omissions: Omissions) -> object:
    """Return the value's canonical form. A value that has none gets a form that equals no other."""
    try:
        return _walk(value, omissions)
    except _NoStableForm as error:
        _log_once(*error.args)
        return _tagged_hash("unstable", os.urandom(16))


def contents_or_leaf(value: Any) -> object:
    """Convert one value that the packer does not know: a date to its form, a record to its bare fields."""
    if isinstance(value, Enum):
        return canonical_form(value, NO_OMISSIONS)
    if not (read := contents_reader(value.__class__) or extended_scalar_reader(value)):
        return _scalar_form(value, NO_OMISSIONS)
    if isinstance(contents := read(value), dict | list):
        return contents
    raise TypeError("its items have to be sorted")


class _NoStableForm(Exception):
    """Name the type of the part at which a walk gave up."""


@cache
def _log_once(type_name: str) -> None:
    logging.getLogger("guard").warning(
        "A %s in a tool's arguments or result can't be compared by content, so it counts as new each time "
        "and hides a loop. Report what the model sees, such as text or a dict.",
        type_name,
    )


class _OpenContainer:
    """Collect the canonical forms of a container's parts while the walk is inside it."""

    __slots__ = ("forms", "height", "is_ordered", "keys", "nested_size", "parts", "source")

    def __init__(
        self, source: object, parts: Iterator[object], keys: list[str] | None = None, is_ordered: bool = True
    ) -> None:
        self.source, self.parts, self.keys, self.is_ordered = source, parts, keys, is_ordered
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
        elif not self.is_ordered:
            form = _tagged_hash("unordered", b"".join(sorted(map(_member, self.forms))))
        size = len(self.forms) + self.nested_size
        if self.height > MAX_HEIGHT or (size >= FOLD_SIZE and self.height > 2):
            return ormsgpack.Ext(1, b"folded" + pack_into(xxh3_128(), form).digest()), 0, 0
        return form, self.height, size


def _walk(root: object, omissions: Omissions) -> object:
    """Convert a value depth first, without recursion, and visit a shared container only once."""
    stack = [_OpenContainer([], iter([root]))]
    depth_of: dict[int, int] = {}
    finished: dict[int, _Subtree] = {}
    alive = []  # an id is unique only while its object lives
    omitted, masks = omissions
    # A text that is shared is parsed or masked once, or its copies could fill the memory.
    parse, mask = cache(json_or_text), cache(partial(_scalar_form, omissions=omissions))
    part: Any = root
    try:
        while True:
            container = stack[-1]
            forms = container.forms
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
                if (
                    omitted
                    and isinstance(part, str)
                    and is_like_json(part)
                    and not extended_scalar_reader(part)
                ):
                    part = parse(part)
                if not (read := contents_reader(part.__class__) or extended_scalar_reader(part)):
                    forms.append(mask(part) if masks and type(part) is str else _scalar_form(part, omissions))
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
    except Exception as error:  # users' objects can raise anything, and that must not end their turn
        raise _NoStableForm(f"{type(part).__module__}.{type(part).__qualname__}") from error


def _open(container: object, contents: Contents, omitted: frozenset[str]) -> _OpenContainer:
    if not isinstance(contents, dict):
        return _OpenContainer(container, iter(contents), is_ordered=isinstance(contents, list))
    for key in omitted:
        contents.pop(key, None)
    try:
        "".join(contents).encode()
    except TypeError, UnicodeEncodeError:  # a key that is not text
        return _OpenContainer(container, iter(contents.items()), is_ordered=False)
    keys = sorted(contents)  # a cycle must be met at the same place, whatever the order of keys
    return _OpenContainer(container, map(contents.__getitem__, keys), list(map(str.__str__, keys)))


def _member(form: object) -> bytes:
    """Pack one item of a set. All are held at once to be sorted, so a long one is hashed."""
    packed = pack(form)
    return packed if len(packed) <= _LONGEST_MEMBER else pack(_tagged_hash("member", packed))


def _scalar_form(value: Any, omissions: Omissions) -> object:
    """Return the form of a value that has no parts, and raise `TypeError` if it has none."""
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
    if isinstance(value, IDENTIFIED_BY_STR):
        return _tagged_hash(type(value).__qualname__, str(value).encode(errors="surrogatepass"))
    return _buffer_form(value)


def _buffer_form(value: Any) -> object:
    view = memoryview(value)
    if "O" in view.format:
        raise TypeError("it holds the addresses of objects")
    return _tagged_hash(f"{view.format}{view.shape}", view.tobytes())


def _is_encodable(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _tagged_hash(kind: str, content: bytes) -> object:
    return ormsgpack.Ext(1, kind.encode() + xxh3_128_digest(content))
