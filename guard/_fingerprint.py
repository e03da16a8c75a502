"""A digest of any value, the same in every process."""

import gc
from typing import Any

from ormsgpack import packb
from xxhash import xxh3_64_hexdigest

from guard._plain import MOST_DEPTH, NO_OMISSIONS, PACKING, Omissions, plain, plain_leaf

_CONTAINERS = frozenset({dict, list, tuple})
_MOST_SHARING = 1e6


def fingerprint(value: object, omissions: Omissions = NO_OMISSIONS) -> str:
    if omissions is NO_OMISSIONS and (type(value) not in _CONTAINERS or _is_shallow_tree(value)):
        try:
            return _digest(value)
        except (TypeError, UnicodeEncodeError):  # raised for whatever needs the walk
            pass
    return _digest(plain(value, omissions))


def _digest(value: object) -> str:
    if isinstance(value, str):  # most results are text, which is not worth packing
        return xxh3_64_hexdigest(str.encode(value), seed=1)
    return xxh3_64_hexdigest(packb(value, plain_leaf, PACKING))


def _is_shallow_tree(container: Any) -> bool:
    """Whether it is safe to pack as it is: the packer would copy a cycle, or a shared part, over and over."""
    level: Any = (container,)
    sharing = 1.0
    for depth in range(MOST_DEPTH - 1):
        # The collector lists a whole level's children in one C call.
        children = gc.get_referents(*level)
        if _CONTAINERS.isdisjoint(map(type, children)):
            return True
        level = [child for child in children if type(child) in _CONTAINERS]
        # Looking for shared parts is slow, and only a deep or a vast level can hide enough of them to matter.
        if depth > 3 or sum(map(len, level)) > _MOST_SHARING:
            count, level = len(level), dict(zip(map(id, level), level, strict=True)).values()
            sharing *= count / len(level)
        if sharing > _MOST_SHARING:
            break
    return False
