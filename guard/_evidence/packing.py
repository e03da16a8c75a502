"""Pack plain data for a hash, in memory that is linear in what the data takes up.

The packer writes a shared part out at each use, so a value is surveyed before it is handed over.
"""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from gc import get_referents
from operator import length_hint
from typing import Any

import ormsgpack
from xxhash import xxh3_64, xxh3_128

MAX_HEIGHT = 31
_MAX_COPIES = 8
HARMLESS_BYTES = 8_000_000
_BYTES_PER_PART = 16
_SHORT_PIECE = 256

_CONTAINERS = frozenset({dict, list, tuple})
_SCALARS = frozenset({str, bytes, int, float, bool, type(None), ormsgpack.Ext})
_PACKED_AS_IS = _CONTAINERS | _SCALARS
_OPTIONS = (
    ormsgpack.OPT_SORT_KEYS
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
pack = partial(ormsgpack.packb, option=_OPTIONS)

type Converter = Callable[[object], object]
type _Pieces = bytes | list[_Pieces]


class Route(Enum):
    WHOLE = auto()
    IN_PIECES = auto()
    """Packed in one piece, the value would take many times the memory that it does now."""
    WALK_FIRST = auto()
    """The value is too tall, has a cycle, or shares so many containers that even its pieces are too many."""


def is_flat(value: object) -> bool:
    """Tell whether it is a small dict of scalars, as most arguments are, which needs no survey."""
    return (
        type(value) is dict and len(value) <= _MAX_COPIES and _SCALARS.issuperset(map(type, value.values()))
    )


def survey(root: Any, convert: Converter | None = None) -> Route:
    """Say how a value can be packed. `convert` gives plain data for any other object."""
    if is_flat(root):
        return Route.WHOLE
    level: list[Any] = [root]
    levels, size = [], 0
    for depth in range(MAX_HEIGHT + 1):
        # Each pass over a level is one call into C: a loop would take longer than packing does.
        kinds = set(map(type, level))
        if convert and not kinds <= _PACKED_AS_IS:
            level = [part if type(part) in _PACKED_AS_IS else convert(part) for part in level]
            kinds = set(map(type, level))
        length = sum(map(length_hint, level))
        levels.append(level)
        size += length + _BYTES_PER_PART * len(level)
        if kinds.isdisjoint(_CONTAINERS):
            is_repetitive = size > HARMLESS_BYTES and size > _MAX_COPIES * _stored(levels)
            return Route.IN_PIECES if is_repetitive else Route.WHOLE
        if length > (limit := 1000 if depth > 4 else 1_000_000) and _is_mostly_shared(level, limit):
            break
        level = get_referents(*level)  # the items of lists and tuples, and the values of dicts
    return Route.WALK_FIRST


def _is_mostly_shared(level: list[Any], limit: int) -> bool:
    containers = [part for part in level if type(part) in _CONTAINERS]
    size, distinct = sum(map(len, containers)), {id(each): each for each in containers}
    return size > limit and size > _MAX_COPIES * sum(map(len, distinct.values()))


def _stored(levels: list[list[Any]]) -> int:
    distinct = {id(part): part for level in levels for part in level}.values()
    return sum(length_hint(part) * (_BYTES_PER_PART if type(part) in _CONTAINERS else 1) for part in distinct)


def pack_into[Hash: (xxh3_64, xxh3_128)](
    hasher: Hash, value: object, convert: Converter | None = None, route: Route | None = None
) -> Hash:
    """Feed the packed value to the hash, and return that. The value must have no cycle."""
    if (route or survey(value, convert)) is Route.WHOLE:
        hasher.update(ormsgpack.packb(value, convert, _OPTIONS))
    else:
        _feed(hasher.update, _pieces(value, convert, {}))
    return hasher


def _pieces(value: Any, convert: Converter | None, known: dict[int, _Pieces]) -> _Pieces:
    """Return the packed value as a tree of pieces, in which a long shared part is held once."""
    if convert and type(value) not in _PACKED_AS_IS:
        value = convert(value)
    if id(value) in known:
        return known[id(value)]
    if type(value) in _CONTAINERS:
        inner: list[Any] = [_header(value), *(_pieces(part, convert, known) for part in _in_order(value))]
        are_short = all(type(piece) is bytes and len(piece) <= _SHORT_PIECE for piece in inner)
        known[id(value)] = b"".join(inner) if are_short else inner
    else:
        known[id(value)] = pack(value)
    return known[id(value)]


def _header(container: Any) -> bytes:
    """Return the bytes with which MessagePack begins a map or an array of this length."""
    tiny, small, large = (0x80, 0xDE, 0xDF) if type(container) is dict else (0x90, 0xDC, 0xDD)
    if (length := len(container)) < 16:
        return bytes([tiny + length])
    return bytes([small]) + length.to_bytes(2) if length < 2**16 else bytes([large]) + length.to_bytes(4)


def _in_order(container: Any) -> Any:
    if type(container) is not dict:
        return container
    if not all(type(key) is str for key in container):
        raise TypeError("a key is not text")
    return (part for key in sorted(container) for part in (key, container[key]))


def _feed(update: Callable[[bytes], None], pieces: _Pieces) -> None:
    if isinstance(pieces, bytes):
        update(pieces)
    else:
        for piece in pieces:
            _feed(update, piece)
