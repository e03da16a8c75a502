"""Compute a digest of any value that is the same in every process.

Most values go straight to the packer, which is many times quicker than a walk to their canonical form.
A very large value has a different digest on each route, so the choice of route is part of the stored format.
"""

from collections.abc import Iterable
from typing import Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from guard._evidence.canonical import (
    FOLD_SIZE,
    NO_OMISSIONS,
    Omissions,
    canonical_form,
    contents_or_leaf,
    is_like_json,
    json_or_text,
)
from guard._evidence.contents import extended_scalar_reader
from guard._evidence.packing import (
    HARMLESS_BYTES,
    MAX_HEIGHT,
    Converter,
    Route,
    is_flat,
    pack,
    pack_into,
    survey,
)

_ATOMS = frozenset({int, float, bool, type(None)})

type Content = str | bytes
"""Text as it is, and any other value as MessagePack. It is empty if that would take too much memory."""
type Packed = tuple[str, Content]
"""A value's fingerprint, and what that is the hash of."""


def fingerprint(value: object, omissions: Omissions = NO_OMISSIONS) -> str:
    """Return 16 hexadecimal digits that identify the value, less its omitted parts."""
    digest, _ = packed(value, omissions)
    return digest


def packed(value: object, omissions: Omissions = NO_OMISSIONS) -> Packed:
    try:
        if omissions is not NO_OMISSIONS:
            return _packed_form(_trimmed(value, omissions), Route.WHOLE)
        if type(value) is str:
            return _packed_text(value)
        return _packed_form(value, Route.WHOLE) if is_flat(value) else _packed_as_is(value)
    except Exception:  # raised for whatever needs the walk, and by users' objects
        return _packed_form(canonical_form(value, omissions))


def _packed_text(text: str) -> Packed:
    return xxh3_64_hexdigest(text.encode(), 1), text


def _packed_form(form: object, route: Route | None = None, convert: Converter | None = None) -> Packed:
    if isinstance(form, str) and not convert:  # most results are text, which is not worth packing
        return _packed_text(str.__str__(form))
    if (route := route or survey(form)) is Route.WHOLE:
        content = pack(form, convert)
        return xxh3_64_hexdigest(content), content
    return pack_into(xxh3_64(), form, convert, route).hexdigest(), ""


def _packed_as_is(value: object) -> Packed:
    """Pack a value as it is, with each record, such as a dataclass or a model, as a dict of its fields."""
    if isinstance(value, str) and not extended_scalar_reader(value):
        return _packed_form(value)
    converted: dict[int, object] = {}

    def convert(part: object) -> object:
        if id(part) not in converted:
            converted[id(part)] = contents_or_leaf(part)
        return converted[id(part)]

    if (route := survey(value, convert)) is Route.WALK_FIRST:
        raise TypeError("the value is too deep, or shares too many parts, to be packed directly")
    return _packed_form(value, route, convert)


def _trimmed(root: object, omissions: Omissions) -> object:
    """Copy JSON less its omitted keys, quicker than the walk. It refuses what is large or is not JSON."""
    keys, parts, characters = omissions.keys, 0, 0
    if omissions.masks:
        raise TypeError("a mask needs the walk")

    def trim(value: Any, height: int) -> object:
        nonlocal parts, characters
        if type(value) is str and not (is_like_json(value) and type(value := json_or_text(value)) is not str):
            return value
        places: Iterable[tuple[Any, Any]]
        if type(value) is dict:
            copy: Any = value.copy()
            for key in keys:
                copy.pop(key, None)
            places = copy.items()
        elif type(value) is list:
            copy, places = value.copy(), enumerate(value)
        else:
            raise TypeError("the value is not JSON")
        if not height or (parts := parts + len(copy)) >= FOLD_SIZE:
            raise TypeError("the walk might fold the value")
        for place, part in places:
            kind = type(part)
            if kind is str:
                if (characters := characters + len(part)) > HARMLESS_BYTES:
                    raise TypeError("the value may share a long text")
                if "{" in part or "[" in part:
                    copy[place] = trim(part, height - 1)
            elif kind not in _ATOMS:
                copy[place] = trim(part, height - 1)
        return copy

    return trim(root, MAX_HEIGHT)
