import json
import os
import re
import subprocess
import sys
import tracemalloc
from array import array
from collections import OrderedDict, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, IntEnum, StrEnum
from pathlib import Path, PurePosixPath
from types import MappingProxyType, SimpleNamespace
from uuid import UUID

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, RootModel
from xxhash import xxh3_64

from guard import ToolResult
from guard._evidence.canonical import NO_OMISSIONS, Omissions
from guard._evidence.digests import Rules
from guard._evidence.fingerprint import fingerprint
from guard._evidence.packing import Route, pack, pack_into

Colour = Enum("Colour", {"RED": "red"})
Level = IntEnum("Level", {"LOW": 1})
Mode = StrEnum("Mode", ["fast"])
ABSENT = Omissions(frozenset({"absent"}), ())
Pair = namedtuple("Pair", "left right")


@dataclass
class Point:
    x: object


class Model(BaseModel, extra="allow"):
    x: object


def nested(depth, leaf):
    for level in range(depth):
        leaf = [leaf] if level % 2 else {"k": leaf}
    return leaf


def cycle(payload):
    parent = {"payload": payload, "children": []}
    parent["children"] += [{"parent": parent}, {"parent": parent}]
    return parent


def doubled(times, leaf):
    for _ in range(times):
        leaf = [leaf, leaf]
    return leaf


def chain(length, leaf):
    """Records that each hold the next one twice."""
    for _ in range(length):
        leaf = SimpleNamespace(left=leaf, right=leaf)
    return leaf


def ring(payload):
    point = Point(None)
    point.x = [payload, Model(x=point)]
    return point


def distinct_values():
    return [
        *(None, True, False, 0, 1, 1.5, "", "1", "null", b"", b"1", [], {}, set(), [None], [[]]),
        *([float("nan")], [float("inf")], [float("-inf")], 2**70, 2**70 + 1, -(2**70), 10**5000),
        *("\ud800", "\ud801", {"\ud800": 1}, {"\ud801": 1}, {1: "a"}, {"1": "a"}, {(1, 2): 3, None: 4}),
        *({"a", "b", 3}, {"a", "b"}, ["a", "b"], ["b", "a"], ["ab"], frozenset({frozenset({1}), (2,)})),
        *(Point(1), Point(2), Point({"s", "t"}), Model(x=3), Model(x=3, y=4), RootModel[int](5)),
        *(SimpleNamespace(x=6), Colour.RED, Decimal("1.5"), UUID(int=1), PurePosixPath("/a"), 1j, range(3)),
        *(date(2020, 1, 1), datetime(2020, 1, 1), array("i", [1]), array("i", [2]), int, Point),
        *(ValueError("a"), ValueError("b"), KeyError("a"), cycle(1), cycle(2)),
        *(ring(1), ring(2), chain(28, 1), chain(28, 2)),
        *(nested(300, 1), nested(300, 2), nested(301, 1), doubled(200, 1), doubled(200, 2)),
    ]


def test_different_values_differ_and_equal_ones_match():
    first, second = (list(map(fingerprint, distinct_values())) for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


def test_every_process_agrees():
    program = f"from {__name__} import *; print(*map(fingerprint, distinct_values()))"
    for seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        output = subprocess.check_output(
            [sys.executable, "-c", program], env=environment, cwd=Path(__file__).parents[2], text=True
        )
        assert output.split() == list(map(fingerprint, distinct_values()))


def test_digests_are_part_of_the_stored_format():
    [digests] = Rules({}, {}).digests([ToolResult("read", {"path": "a", "lines": [1, 2.5]}, {"b", 2**70})])
    assert (digests["call"], digests["evidence"]) == ("c09910558f9e505b", "379fec7008c9531f")


@pytest.mark.parametrize(
    ("value", "digest"),
    [
        pytest.param("é", "c8a7ea0595bc5faf", id="text"),
        pytest.param({"a": [1, None, 2.5]}, "da946b9a8227cd7c", id="JSON"),
        pytest.param([{"x": [n]} for n in range(40_000)], "822fc145d8df7d11", id="large and packed"),
        pytest.param([[[[[[[list(range(2000))] * 60]]]]]], "fa8f5ce284302161", id="shared and walked"),
    ],
)
def test_each_route_gives_the_digest_of_format_1(value, digest):
    assert fingerprint(value) == digest


@pytest.mark.parametrize(
    ("value", "same"),
    [
        (OrderedDict(b=1, a=[2]), {"a": [2], "b": 1}),
        (defaultdict(list, a=1), {"a": 1}),
        (MappingProxyType({"a": 1}), {"a": 1}),
        ({2: "b", 1: "a"}, {1: "a", 2: "b"}),
        (Pair(1, 2), [1, 2]),
        ({Mode.fast: Level.LOW}, {"fast": 1}),
        (bytearray(b"a"), b"a"),
        (Model(x=Point(1)), {"x": {"x": 1}}),
        ([Point([n]) for n in range(40_000)], [{"x": [n]} for n in range(40_000)]),
    ],
)
def test_the_container_does_not_matter(value, same):
    assert fingerprint(value) == fingerprint(same)


def test_packing_records_gives_what_walking_them_gives():
    shared = Model(x=date(2020, 1, 1), extra=Colour.RED)
    for depth in range(34):
        value = nested(depth, Point([shared, shared, OrderedDict(é=None)]))
        assert fingerprint(value) == fingerprint(value, ABSENT)


class Opaque:
    def __repr__(self):
        return "<Response [200]>"


class Broken(dict):
    def items(self):
        raise RuntimeError


@pytest.mark.parametrize("value", [object(), Opaque(), [Opaque()], Broken(a=1), iter([1]), lambda: 1])
def test_a_value_with_no_stable_form_is_always_new(value):
    assert fingerprint(value) != fingerprint(value)


def test_depth_and_size_are_no_obstacle():
    assert (
        fingerprint(nested(100_000, 1)) == fingerprint(nested(100_000, 1)) != fingerprint(nested(100_000, 2))
    )
    text = "x" * 100_000_000
    assert fingerprint({"out": text}) != fingerprint({"out": text[:-1] + "y"})
    assert fingerprint(cycle(text)) == fingerprint(cycle(text))
    assert fingerprint(ring(text)) == fingerprint(ring(text))


@pytest.mark.parametrize("pair", [lambda a, b: [a, b], lambda a, b: Point([a, b])])
def test_a_shared_part_is_not_copied_for_each_use(pair):
    doubled = list(range(1000))
    for _ in range(13):
        doubled = pair(doubled, doubled)
    tracemalloc.start()
    fingerprint([doubled, *(nested(26, 0) for _ in range(5))])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6  # its copies take over 20 MB


RECORDS = {
    "one text": lambda last: {"text": "7" + "x" * 200_000 + last},
    "JSON text": lambda last: json.dumps(["7" + "x" * 200_000 + last]),
    "many texts": lambda last: {str(n): f"{n}{last}" * 100 for n in range(500)},
    "many numbers": lambda last: [*range(30_000), last],
}
TABLES = {
    "dicts": lambda record: [{"id": n, "record": record} for n in range(1000)],
    "dataclasses": lambda record: [Point([n, record]) for n in range(1000)],
    "by number": lambda record: {n: {"record": record} for n in range(1000)},
}


@pytest.mark.parametrize(
    ("table", "omissions"),
    [
        *((table, NO_OMISSIONS) for table in TABLES),
        ("dicts", ABSENT),
        ("dicts", Omissions(frozenset(), (re.compile("^7"),))),
    ],
)
@pytest.mark.parametrize("record", RECORDS)
def test_rows_that_share_a_record_take_memory_for_one(table, record, omissions):
    rows, other = (TABLES[table](RECORDS[record](last)) for last in "ab")
    tracemalloc.start()
    digest = fingerprint(rows, omissions)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6  # its copies take 90 to 200 MB
    assert digest != fingerprint(other, omissions)


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=10,
)


@given(st.dictionaries(st.text(max_size=3), json_values, max_size=4))
def test_arguments_as_json_text_or_in_another_order_are_the_same_call(arguments):
    forms = [
        arguments,
        json.dumps(arguments, indent=2, sort_keys=True),
        OrderedDict(reversed(arguments.items())),
    ]
    digests = Rules({}, {}).digests([ToolResult("tool", form, None) for form in forms])
    assert len({digest["call"] for digest in digests}) == 1


@given(json_values)
@example([list(range(length)) for length in (15, 16, 65_535, 65_536)])
@example([dict.fromkeys(map(str, range(length))) for length in (15, 16, 65_536)])
@example({"é": 1, "z": 2, "\U0001f600": 3, "\uffff": "x" * 300})
@settings(deadline=None)
def test_packing_in_pieces_gives_the_same_bytes(value):
    value = json.loads(json.dumps(value), parse_int=lambda digits: int(digits) % 2**63)
    assume(not re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)))
    assert pack_into(xxh3_64(), value, route=Route.IN_PIECES).digest() == xxh3_64(pack(value)).digest()


@given(json_values, st.integers(0, 33), st.booleans())
def test_leaving_a_key_out_gives_what_the_walk_gives(value, depth, as_text):
    inner = {"at": 1, "kept": value, "log": "[INFO] {"}
    whole = nested(depth, [inner, " " + json.dumps(inner)])
    whole = json.dumps(whole) if as_text else whole
    walked = Omissions(frozenset({"at"}), (re.compile("matches nothing"),))
    assert fingerprint(whole, walked._replace(masks=())) == fingerprint(whole, walked)
