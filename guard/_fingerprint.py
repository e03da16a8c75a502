"""A digest of any value, the same in every process."""

import gc
from contextlib import suppress
from typing import Any

from xxhash import xxh3_64_hexdigest

from guard._plain import MOST_DEPTH, NO_OMISSIONS, Omissions, pack, plain, plain_leaf

_CONTAINERS = frozenset({dict, list, tuple})
_MOST_SHARING = 1e6


def fingerprint(value: object, omissions: Omissions = NO_OMISSIONS) -> str:
    if omissions is NO_OMISSIONS and (type(value) not in _CONTAINERS or _is_shallow_tree(value)):
        with suppress(TypeError):  # raised for whatever needs the walk
            return xxh3_64_hexdigest(pack(value, default=plain_leaf))
    return xxh3_64_hexdigest(pack(plain(value, omissions)))


def _is_shallow_tree(container: Any) -> bool:
    """Whether it is safe to pack as it is: the packer would copy a cycle, or a shared part, over and over."""
    level: Any = (container,)
    sharing = 1.0
    for _ in range(MOST_DEPTH - 1):
        # The collector lists a whole level's children in one C call.
        children = [child for child in gc.get_referents(*level) if type(child) in _CONTAINERS]
        if not children:
            return True
        level = dict(zip(map(id, children), children, strict=True)).values()
        sharing *= len(children) / len(level)
        if sharing > _MOST_SHARING:
            break
    return False
