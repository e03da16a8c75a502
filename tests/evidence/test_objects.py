"""Ordinary results are compared by content, and what may hide something is never taken for equal."""

import io
import sqlite3
import subprocess
import threading
from collections import UserDict, UserList, deque
from contextlib import closing
from dataclasses import dataclass
from ipaddress import ip_address
from uuid import uuid4

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy as sa
from PIL import Image
from pydantic import BaseModel
from sqlalchemy import orm

from guard import Guard, Policy, RunStopped, ToolResult
from guard._evidence.canonical import Omissions
from guard._evidence.fingerprint import fingerprint


class Private:
    def __init__(self, n):
        self.shown, self.__hidden = "same", n


class Slotted:
    __slots__ = ("__hidden", "__weakref__", "unset")

    def __init__(self, n):
        self.__hidden = n


class Mixed(Slotted):
    def __init__(self, n):
        super().__init__(n)
        self.me = self


class Model(BaseModel):
    shown: str = "same"


class PrivateModel(Model):
    _cursor: int = 0


@dataclass
class Record[T]:
    shown: str = "same"


class HasCursor:
    __slots__ = ("_cursor",)


@dataclass(slots=True)
class SlottedRecord(HasCursor):
    shown: str = "same"


class SlottedPage(list):
    __slots__ = ("_cursor",)


BUILT_IN = [[1], (1,), deque([1]), {1}, {"a": 1}, UserDict(a=1), "text", b"text", 1, 1.5]
SUBCLASSES = {type(value): type("Page", (type(value),), {}) for value in BUILT_IN}


def extended(value):
    return SUBCLASSES[type(value)](value)


def with_cursor(value, n):
    value._cursor = n
    return value


class Base(orm.DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    total: orm.Mapped[int]


class Line(orm.MappedAsDataclass, Base):
    __tablename__ = "lines"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)


def sqlite_rows(n):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute("select ? as id, 0 as id, 'a' as name", [n]).fetchall()


def queried(n, read):
    engine = sa.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.execute(sa.insert(Order).values(id=1, total=n))
        result = read(session)
    engine.dispose()
    return result


def middle(n, rest=0):
    """A column that differs only where its printed form is cut short."""
    return [rest] * 500 + [n] + [rest] * 500


def image(n):
    picture = Image.new("RGB", (40, 40))
    picture.putpixel((20, 20), (n, 0, 0))
    picture.save(file := io.BytesIO(), "PNG")
    return Image.open(file)


def palette_image(n):
    picture = Image.new("P", (4, 4))
    picture.putpalette([n, 0, 0])
    return picture


def animation():
    image(1).save(file := io.BytesIO(), "GIF", save_all=True, append_images=[image(200)])
    return Image.open(file)


KINDS = {
    "CompletedProcess": lambda n: subprocess.CompletedProcess(["make"], 1, b"", f"line {n}"),
    "sqlite3 rows": sqlite_rows,
    "SQLAlchemy rows": lambda n: queried(n, lambda db: db.execute(sa.select(Order.total)).all()),
    "SQLAlchemy mappings": lambda n: queried(
        n, lambda db: db.execute(sa.select(Order.total)).mappings().all()
    ),
    "SQLAlchemy objects": lambda n: queried(n, lambda db: db.scalars(sa.select(Order)).all()),
    "array": lambda n: np.array(middle(n)).reshape(7, -1).T,
    "array's shape": lambda n: np.zeros((n, 0)),
    "array of objects": lambda n: np.array([{"n": n}, None]),
    "array of texts": lambda n: np.array([f"{n}" * 40], dtype="T"),
    "array of dates": lambda n: np.array([n], dtype="datetime64[D]"),
    "array of records": lambda n: np.array([(n, 1.5)], dtype=[("Order", "i4"), ("price", "f8")]),
    "array's mask": lambda n: np.ma.array([999_999] * 20, mask=np.arange(20) == n),
    "pandas frame": lambda n: pd.DataFrame({"a": middle(n), "b": "text", "c": np.nan, "d": pd.NaT}),
    "pandas texts": lambda n: pd.DataFrame({"a": middle(str(n), None), 0: pd.Timestamp(0, tz="UTC")}),
    "pandas twin columns": lambda n: pd.DataFrame([[n, 0]], columns=["a", "a"]),
    "pandas index": lambda n: pd.DataFrame({"a": [0]}, index=pd.MultiIndex.from_tuples([("x", n)])),
    "pandas nullable": lambda n: pd.Series([2**60 + n, None], dtype="Int64"),
    "pandas bins": lambda n: pd.cut(pd.Series([n], index=pd.period_range("2020", periods=1)), range(-1, 20)),
    "polars frame": lambda n: pl.DataFrame({"a": middle(n)}),
    "polars series": lambda n: pl.Series(middle(n)),
    "Arrow table": lambda n: pa.table({"a": middle(n)}),
    "Arrow batch": lambda n: pa.record_batch({"a": middle(n)}),
    "image": image,
    "image's palette": palette_image,
    "keys": lambda n: {n: 0}.keys(),
    "values": lambda n: {key: key == n for key in range(20)}.values(),
    "items": lambda n: {"a": [n]}.items(),
    "private attribute": Private,
    "slots": Slotted,
    "slots and a cycle": Mixed,
    "model's private attribute": lambda n: with_cursor(PrivateModel(), n),
    "model's undeclared attribute": lambda n: with_cursor(Model(), n),
    "dataclass's attribute": lambda n: with_cursor(Record[int](), n),
    "dataclass's slot": lambda n: with_cursor(SlottedRecord(), n),
    "SQLAlchemy dataclass": Line,
    "list's slot": lambda n: with_cursor(SlottedPage(), n),
    "list that holds itself": lambda n: with_cursor(page := extended([1]), [page, n]),
    "items beside an attribute": lambda n: with_cursor(extended([n]), 0),
    "text beside an attribute": lambda n: with_cursor(extended(f"{n}"), 0),
    **{f"attribute of {it!r}": lambda n, it=it: with_cursor(extended(it), n) for it in BUILT_IN},
    "UserList": lambda n: UserList([n]),
    "address": ip_address,
}


@pytest.fixture(scope="module")
def memory():
    with Guard.from_url("memory://") as guard:
        yield guard


def turns_before_a_stop(guard, results):
    run = guard.start(uuid4().hex, Policy(no_progress_warn=1, no_progress_stop=2))
    for count, result in enumerate(results):
        try:
            run.begin().end([ToolResult("look", {}, result)])
        except RunStopped:
            return count
    return None


@pytest.mark.parametrize("kind", KINDS)
def test_equal_results_stall_and_different_ones_do_not(memory, kind):
    make = KINDS[kind]
    assert turns_before_a_stop(memory, (make(1) for _ in range(4))) == 2
    assert turns_before_a_stop(memory, map(make, range(4))) is None


@pytest.mark.parametrize("kind", KINDS)
def test_the_walk_agrees_with_the_packer(kind):
    assert fingerprint([KINDS[kind](1)]) == fingerprint(
        [KINDS[kind](1)], Omissions(frozenset({"absent"}), ())
    )


@pytest.mark.parametrize("value", BUILT_IN, ids=repr)
def test_a_subclass_without_attributes_equals_its_value(value):
    assert fingerprint(extended(value)) == fingerprint(value)


def test_json_text_keeps_its_attributes_under_a_rule():
    texts = [with_cursor(extended("[1]"), n) for n in (1, 1, 2)]
    assert len({fingerprint(text, Omissions(frozenset({"absent"}), ())) for text in texts}) == 2


def test_objects_of_two_classes_differ():
    other = type("Other", (Private,), {})
    assert fingerprint(Private(1)) != fingerprint(other(1))


@pytest.mark.parametrize(
    ("kind", "key"),
    [("sqlite3 rows", "id"), ("pandas frame", "a"), ("polars frame", "a"), ("CompletedProcess", "stderr")],
)
def test_a_rule_can_leave_out_a_column_or_an_attribute(kind, key):
    assert len({fingerprint(KINDS[kind](n), Omissions(frozenset({key}), ())) for n in (1, 2)}) == 1


class Pages:
    def __init__(self):
        self.size, self.left = 10, iter([1, 2])

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.left)


@pytest.mark.parametrize("make", [lambda: iter([1, 2]), lambda: (n for n in (1, 2)), Pages])
def test_an_iterator_is_never_consumed(make):
    iterator = make()
    assert fingerprint({"rows": iterator}) != fingerprint({"rows": iterator})
    assert list(iterator) == [1, 2]


class Buffered(io.StringIO):
    def __init__(self):
        super().__init__("hidden")
        self.name = "shown"


class Local(threading.local):
    def __init__(self):
        self.name = "shown"


def expired(session):
    order = session.get(Order, 1)
    session.commit()
    return order


@pytest.mark.parametrize(
    "make",
    [
        *(Buffered, Local, animation),
        lambda: Private(threading.Lock()),
        lambda: pl.LazyFrame({"a": [1]}),
        lambda: np.array([object()]),
        lambda: queried(1, expired),
    ],
)
def test_what_may_hold_more_than_it_shows_is_always_new(make):
    value = make()
    assert fingerprint(value) != fingerprint(value)


def test_each_type_with_no_stable_form_is_logged_once(caplog):
    first, second = type("First", (), {}), type("Second", (), {})
    for value in (first(), {"deep": [Private(first())]}, [1, second()], second(), Private(1), {1, 2}):
        fingerprint(value)
    assert [record.args for record in caplog.records] == [(f"{__name__}.First",), (f"{__name__}.Second",)]
