"""Reads a field of an SDK's object or of a dict alike. Whatever is absent reads as nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MAPPINGS = (dict, Mapping)  # dict first, as it is the quick test


def field(whole: object, *path: str) -> Any:
    for name in path:
        if whole is None:
            break
        whole = whole.get(name) if isinstance(whole, _MAPPINGS) else getattr(whole, name, None)
    return whole


def has(whole: object, *names: str) -> bool:
    return whole is not None and any(field(whole, name) is not None for name in names)


def text(whole: object, *path: str) -> str:
    value = field(whole, *path)
    return str.__str__(value) if isinstance(value, str) else ""  # an enum member's value, not its name


def items(whole: object, *path: str) -> Sequence[Any]:
    value = field(whole, *path)
    return value if isinstance(value, list | tuple) else ()


def count(whole: object, *path: str) -> int:
    value = field(whole, *path)
    if value is None:
        return 0
    if type(value) not in (int, float) or value < 0 or value % 1:  # some SDKs give floats
        raise ValueError(f"{path[-1]} must be a whole number from 0, not {value!r:.40}")
    return int(value)


def latest(events: Iterable[object], *path: str) -> Any:
    """Return the last value that the events give a field."""
    return next(filter(None, (field(event, *path) for event in reversed(list(events)))), None)
