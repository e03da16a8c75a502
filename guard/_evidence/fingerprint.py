"""A digest of any value, the same in every process.

It is tried three ways, the quickest first: packed as it is, packed with its records opened, and walked.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ormsgpack import packb
from xxhash import xxh3_64_hexdigest

from guard._evidence.canonical import MOST_DEPTH, NO_OMISSIONS, PACKING, Omissions, opened, plain, plain_leaf

_CONTAINERS = frozenset({dict, list, tuple})
_PACKED_AS_IS = _CONTAINERS | {str, bytes, int, float, bool, type(None)}
_MOST_COPIES = 8


def fingerprint(value: object, omissions: Omissions = NO_OMISSIONS) -> str:
    if omissions is NO_OMISSIONS and (type(value) not in _CONTAINERS or _is_shallow_tree(value)):
        try:
            return _digest(value)
        except (TypeError, UnicodeEncodeError):
            with suppress(Exception):  # raised for whatever needs the walk, and by users' objects
                return _digest_with_records(value)
    return _digest(plain(value, omissions))


def _digest(value: object, convert: Callable[[object], object] = plain_leaf) -> str:
    if isinstance(value, str):  # most results are text, which is not worth packing
        return xxh3_64_hexdigest(str.encode(value), seed=1)
    return xxh3_64_hexdigest(packb(value, convert, PACKING))


def _digest_with_records(value: object) -> str:
    forms: dict[int, object] = {}

    def form(part: object) -> object:
        if (identity := id(part)) not in forms:
            forms[identity] = opened(part)
        return forms[identity]

    def children(*level: object) -> list[object]:
        return [part if type(part) in _PACKED_AS_IS else form(part) for part in gc.get_referents(*level)]

    if not _is_shallow_tree([value], children):
        raise TypeError("it needs the walk")
    return _digest(value, form)


def _is_shallow_tree(container: Any, children_of: Callable[..., list[Any]] = gc.get_referents) -> bool:
    """Whether it is safe to pack as it is: the packer would copy a cycle, or a shared part, over and over."""
    level: Any = (container,)
    for depth in range(MOST_DEPTH - 1):
        # The collector lists a whole level's children in one C call. A shared part is listed for each use.
        children = children_of(*level)
        if _CONTAINERS.isdisjoint(map(type, children)):
            return True
        level = [child for child in children if type(child) in _CONTAINERS]
        # Looking for shared parts is slow, and only a deep or a vast level can hide enough of them to matter.
        if (size := sum(map(len, level))) > (1000 if depth > 3 else 1_000_000):
            distinct = dict(zip(map(id, level), level, strict=True)).values()
            if size > _MOST_COPIES * sum(map(len, distinct)):
                break
    return False
