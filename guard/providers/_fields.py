"""Read a field of an SDK's object or of a dict alike. Whatever is absent reads as nothing."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

_LISTS = list, tuple


def field(whole: Any, name: str, *path: str) -> Any:
    value = _GETTERS[type(whole)](whole, name)
    return field(value, *path) if path and value is not None else value


def has(whole: object, *names: str) -> bool:
    get = _GETTERS[type(whole)]
    for name in names:  # noqa: SIM110, as a generator would double the time to read a message
        if get(whole, name) is not None:
            return True
    return False


def text(whole: object, name: str, *path: str) -> str:
    value = field(whole, name, *path) if path else _GETTERS[type(whole)](whole, name)
    return str.__str__(value) if isinstance(value, str) else ""  # an enum member's value, not its name


def items(whole: object, *path: str) -> Sequence[Any]:
    value = field(whole, *path)
    return value if isinstance(value, _LISTS) else ()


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


def put(whole: object, name: str, value: object) -> None:
    if isinstance(whole, dict):
        whole[name] = value
    else:
        setattr(whole, name, value)


def data(whole: Any) -> dict[str, Any]:
    """Copy the fields that an event was sent with."""
    if hasattr(whole, "model_dump"):
        return dict(whole.model_dump(exclude_unset=True, by_alias=True, warnings=False))
    return deepcopy(dict(whole or {}))


def parsed(arguments: str) -> object:
    """Parse a call's streamed arguments. Those that were cut off read as none."""
    try:
        return json.loads(arguments)
    except ValueError:
        return {}


def rebuilt(like: Any, fields: dict[str, Any]) -> object:
    """Return the fields in the class of `like`, if that is from OpenAI's or Anthropic's SDK."""
    return like.model_construct(**fields) if hasattr(like, "model_construct") else fields


class _Getters(dict[type, Callable[[Any, str], Any]]):
    """Choose once for each type how to read its fields."""

    def __missing__(self, kind: type) -> Callable[[Any, str], Any]:
        if len(self) > 1000:  # classes may be made on the fly
            self.clear()
        is_model = hasattr(kind, "__pydantic_fields__") and hasattr(kind, "model_extra")
        self[kind] = get = kind.get if issubclass(kind, Mapping) else _of_model if is_model else _attribute
        return get


_GETTERS = _Getters()


def _attribute(whole: object, name: str) -> Any:
    return getattr(whole, name, None)


def _of_model(model: Any, name: str) -> Any:
    """Look among a pydantic model's fields, as it is slow to say that it lacks an attribute."""
    value = model.__dict__.get(name)
    return model.__pydantic_extra__.get(name) if value is None and model.__pydantic_extra__ else value
