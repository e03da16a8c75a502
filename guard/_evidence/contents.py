"""Read what an object holds, for each kind of object that can show all of it."""

import dataclasses
from collections import UserDict, deque
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Buffer,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Set,
    ValuesView,
)
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import PurePath
from struct import calcsize
from types import MemberDescriptorType, SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel
from xxhash import xxh3_64_intdigest

# Only these are trusted to show their whole value as text; a data frame's text, say, is cut short.
IDENTIFIED_BY_STR = (date, time, timedelta, Decimal, Fraction, complex, UUID, PurePath, AnyUrl, range, type)

# A subclass of one of these may keep attributes beside its value, as a page of rows keeps its cursor.
_PLAIN_COPIES: dict[type, Callable[[Any], object]] = {
    **dict.fromkeys((list, tuple, deque), list),
    **dict.fromkeys((set, frozenset), frozenset),
    **dict.fromkeys((dict, UserDict), lambda mapping: dict(mapping.items())),
    **{str: str.__str__, bytes: bytes, int: int, float: float},
}
# SQLAlchemy and `typing` leave these on objects. They are no part of the content.
_BOOKKEEPING = frozenset({"_sa_instance_state", "_sa_adapter", "__orig_class__"})

type Contents = dict[Any, object] | list[object] | Iterator[object]
"""An object gives a copy of its fields, its items in order, or an iterator of items that have no order."""


@lru_cache(1024)
def contents_reader(kind: Any) -> Callable[[Any], Contents] | None:
    """Return the function that reads an object of this class, or `None` if it has no parts to read."""
    if issubclass(kind, str | bytes | int | float | type):
        return None
    read, read_extended = _usual_reader(kind), _extended_reader(kind)
    return (lambda value: read_extended(value) or read(value)) if read and read_extended else read


def extended_scalar_reader(value: Any) -> Callable[[Any], Contents] | None:
    """Return a reader for a text or a number that has attributes of its own."""
    read = _extended_reader(value.__class__)
    return read if read and read(value) else None


@lru_cache(1024)
def _extended_reader(kind: Any) -> Callable[[Any], dict[str, object]] | None:
    """Return a reader of a built-in value with its attributes, which gives nothing if there are none."""
    base, slots = next((base for base in kind.__mro__ if base in _PLAIN_COPIES), None), _slots(kind)
    if not base or issubclass(kind, Enum) or not (slots or kind.__dictoffset__):
        return None

    def read(value: object) -> dict[str, object]:
        attributes = _own_attributes(slots, value)
        if base is UserDict:
            del attributes["data"]
        return attributes and attributes | {"__value__": _PLAIN_COPIES[base](value)}

    return read


def _usual_reader(kind: Any) -> Callable[[Any], Contents] | None:
    if issubclass(kind, list | tuple | deque | ValuesView):
        return list
    if issubclass(kind, Set):
        return iter
    if kind is dict:
        return dict.copy
    if issubclass(kind, Mapping):
        return lambda mapping: dict(mapping.items())
    if issubclass(kind, BaseModel):
        if kind.__private_attributes__:
            return _whole_model
        return partial(_model_fields, frozenset(kind.model_fields))
    if issubclass(kind, SimpleNamespace):
        return lambda namespace: dict(vars(namespace))
    if dataclasses.is_dataclass(kind):
        return _dataclass_reader(kind)
    for base in kind.__mro__:
        if read := _LIBRARY_READERS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            return read
    return _mapped_row if hasattr(kind, "_sa_class_manager") else _plain_reader(kind)


def _model_fields(declared: frozenset[str], model: BaseModel) -> dict[str, object]:
    fields = vars(model)
    if declared.issuperset(fields) and not model.__pydantic_extra__:
        return fields.copy()  # the same, but far quicker
    return _whole_model(model)


def _whole_model(model: BaseModel) -> dict[str, object]:
    private = getattr(model, "__pydantic_private__", None)  # an ORM makes models without it
    return _own_attributes([], model) | (model.__pydantic_extra__ or {}) | (private or {})


def _dataclass_reader(kind: Any) -> Callable[[Any], Contents]:
    names, slots = [field.name for field in dataclasses.fields(kind)], _slots(kind)

    def fields(record: object) -> dict[str, object]:
        return {name: getattr(record, name) for name in names}

    def whole(record: object) -> dict[str, object]:
        if not slots and len(attributes := record.__dict__) == len(names):  # nearly always
            return attributes.copy()
        return fields(record) | _own_attributes(slots, record)

    return whole if kind.__dictoffset__ or any(slot.__name__ not in names for slot in slots) else fields


def _slots(kind: Any) -> list[MemberDescriptorType]:
    members = (member for base in kind.__mro__ if "__slots__" in vars(base) for member in vars(base).values())
    return [member for member in members if isinstance(member, MemberDescriptorType)]


def _own_attributes(slots: list[MemberDescriptorType], value: object) -> dict[str, object]:
    attributes = dict(getattr(value, "__dict__", ()))
    for slot in slots:
        try:
            attributes[slot.__name__] = slot.__get__(value)
        except AttributeError:  # it has not been set
            continue
    for name in _BOOKKEEPING:
        attributes.pop(name, None)
    return attributes


def _plain_reader(kind: Any) -> Callable[[Any], Contents] | None:
    """Return a reader if the class keeps everything in attributes and slots, and stands for no more."""
    slots = _slots(kind)
    # As pickle does, take any room that the slots don't account for as an extension type's own.
    if kind.__itemsize__ or kind.__basicsize__ > object.__basicsize__ + len(slots) * calcsize("P"):
        return None
    if issubclass(kind, (Iterator, AsyncIterator, Awaitable, Buffer, *IDENTIFIED_BY_STR)):
        return None
    return partial(_attributes, kind, slots)


def _attributes(kind: type, slots: list[MemberDescriptorType], value: object) -> Contents:
    if type(value) is not kind:
        raise TypeError("it is a proxy")
    if not (fields := _own_attributes(slots, value)):
        raise TypeError("it shows nothing but its identity")
    return fields | {"__class__": kind}


def _named(names: Iterable[object], values: Iterable[object]) -> dict[object, object]:
    """Return columns by name, so that a rule can leave one out. Those that share a name are all kept."""
    groups: dict[object, list[object]] = {}
    for name, value in zip(names, values, strict=True):
        groups.setdefault(name, []).append(value)
    return {name: group[0] if len(group) == 1 else group for name, group in groups.items()}


def _mapped_row(row: Any) -> Contents:
    """Read an instance of SQLAlchemy's ORM, without a query."""
    state = row._sa_instance_state
    if state.has_identity and not state.unloaded.isdisjoint(state.mapper.column_attrs.keys()):
        raise TypeError("some of its columns are not loaded")
    return {name: value for name, value in vars(row).items() if value is not state} | {"__class__": type(row)}


def _array(array: Any) -> Contents:
    # Raw bytes are hashed here, since a mask that is meant for text would cut pieces out of them.
    items = array.tolist() if array.dtype.hasobject else xxh3_64_intdigest(array.tobytes())
    return [array.dtype.descr, array.shape, items, getattr(array, "__dict__", None)]  # such as a mask


def _pandas_column(column: Any) -> list[object]:
    # NumPy has no missing integer, so an extension type would be rounded to floats on its way there.
    return column.tolist() if hasattr(column.dtype, "na_value") else [column.to_numpy()]


def _pandas_frame(frame: Any) -> Contents:
    columns = (_pandas_column(column) for _, column in frame.items())
    return [frame.index, frame.columns, _named(frame.columns, columns)]


def _image(image: Any) -> Contents:
    if getattr(image, "is_animated", False):
        raise TypeError("it shows one frame of several")
    pixels = xxh3_64_intdigest(image.tobytes())
    return [image.mode, image.size, pixels, image.getpalette(None), image.info.get("transparency")]


# These are known by package and class name, so that none of them has to be installed or imported.
_LIBRARY_READERS: dict[str, Callable[[Any], Contents]] = {
    "sqlite3.Row": lambda row: _named(row.keys(), row),
    "asyncpg.Record": lambda row: _named(row.keys(), row),
    "sqlalchemy.Row": lambda row: _named(row._fields, row),
    "numpy.ndarray": _array,
    "pandas.DataFrame": _pandas_frame,
    "pandas.Series": lambda series: [series.name, series.index, _pandas_column(series)],
    "pandas.Index": lambda index: [index.names, _pandas_column(index)],
    "pandas.Interval": lambda interval: [interval.left, interval.right, interval.closed],
    "pandas.Period": lambda period: [period.ordinal, period.freqstr],
    "pandas.NAType": lambda _: [None],
    "polars.DataFrame": lambda frame: frame.to_dict(as_series=False),
    "polars.Series": lambda series: [series.name, series.to_list()],
    "pyarrow._Tabular": lambda table: _named(table.column_names, table.columns),
    "pyarrow.Array": lambda array: array.to_pylist(),
    "pyarrow.ChunkedArray": lambda array: array.to_pylist(),
    "PIL.Image": _image,
}
