"""Computes a digest of any value that is the same in every process.

Most values go straight to the packer, which is many times quicker than a walk to their canonical form.
A very large value has a different digest on each route, so the choice of route is part of the stored format.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ormsgpack import packb
from xxhash import xxh3_64_hexdigest

from guard._evidence.canonical import (
    FOLD_HEIGHT,
    NO_OMISSIONS,
    PACK_OPTIONS,
    Omissions,
    canonical_form,
    canonical_leaf,
    fields_or_leaf,
)

_CONTAINERS = frozenset({dict, list, tuple})
_PACKED_AS_IS = _CONTAINERS | {str, bytes, int, float, bool, type(None)}
_MAX_COPIES = 8

_Converter = Callable[[object], object]


def fingerprint(value: object, omissions: Omissions = NO_OMISSIONS) -> str:
    """Returns 16 hexadecimal digits that identify the value, less its omitted parts."""
    if omissions is NO_OMISSIONS and (type(value) not in _CONTAINERS or _is_safe_to_pack(value)):
        try:
            return _digest(value)
        except TypeError, UnicodeEncodeError:
            with suppress(Exception):  # raised for whatever needs the walk, and by users' objects
                return _digest_with_records(value)
    return _digest(canonical_form(value, omissions))


def _digest(value: object, convert: _Converter = canonical_leaf) -> str:
    if isinstance(value, str):  # most results are text, which is not worth packing
        return xxh3_64_hexdigest(str.encode(value), seed=1)
    return xxh3_64_hexdigest(packb(value, convert, PACK_OPTIONS))


def _digest_with_records(value: object) -> str:
    """Packs a value that holds records, such as dataclasses and models, with each as a dict of its fields."""
    converted: dict[int, object] = {}

    def convert(part: object) -> object:
        if id(part) not in converted:
            converted[id(part)] = fields_or_leaf(part)
        return converted[id(part)]

    if not _is_safe_to_pack([value], convert):
        raise TypeError("the value is too deep, or shares too many parts, to be packed directly")
    return _digest(value, convert)


def _is_safe_to_pack(root: object, convert: _Converter | None = None) -> bool:
    """Checks, level by level, that there is no cycle or shared part for the packer to copy over and over."""
    level: list[Any] = [root]
    for depth in range(FOLD_HEIGHT - 1):
        parts: list[Any] = []
        for container in level:
            parts += container.values() if type(container) is dict else container
        if convert:
            parts = [part if type(part) in _PACKED_AS_IS else convert(part) for part in parts]
        level = [part for part in parts if type(part) in _CONTAINERS]
        if not level:
            return True
        # Looking for shared parts is slow, and only a deep or a vast level can hide enough of them to matter.
        if (size := sum(map(len, level))) > (1000 if depth > 3 else 1_000_000):
            distinct = {id(container): container for container in level}
            if size > _MAX_COPIES * sum(map(len, distinct.values())):
                return False
    return False
