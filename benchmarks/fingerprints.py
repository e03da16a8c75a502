"""Fingerprints against `json.dumps` and SHA-256."""

import hashlib
import json
import re
import tracemalloc
from functools import partial

from pydantic import BaseModel

from benchmarks.timing import TEXT, Rows, Times, repeated
from guard._evidence.canonical import Omissions
from guard._evidence.fingerprint import fingerprint


def text(size: int) -> str:
    return (TEXT * (size // len(TEXT) + 1))[:size]


def nested(size: int) -> dict[str, list[dict[str, object]]]:
    """Rows as an API returns them, about 200 bytes each."""
    rows = [
        {
            "id": n,
            "title": f"{n} {TEXT[:80]}",
            "score": n / 7,
            "tags": ["a", f"t{n}"],
            "owner": {"name": "someone", "team": None},
        }
        for n in range(size // 200)
    ]
    return {"items": rows}


class _Row(BaseModel):
    id: int
    title: str
    score: float
    tags: list[str]
    owner: dict[str, str | None]


def _usual(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def sizes() -> Rows:
    for shape in (text, nested):
        for name, size in (("200 B", 200), ("20 KB", 20_000), ("2 MB", 2_000_000)):
            works = {how.__name__: repeated(partial(how, shape(size))) for how in (fingerprint, _usual)}
            times = Times(works, max(1, 200_000 // size), rounds=15)
            yield (
                f"{shape.__name__}, {name}",
                f"{times.ratio('_usual', 'fingerprint'):.1f}x, {times.microseconds('fingerprint'):,.1f} µs",
            )
    rows = nested(20_000)["items"]
    others = {
        "models": partial(fingerprint, [_Row.model_validate(row) for row in rows]),
        "a key omitted": partial(fingerprint, rows, Omissions(frozenset({"score"}), ())),
    }
    calls = {"plain": partial(fingerprint, rows), **others}
    times = Times({name: repeated(call) for name, call in calls.items()}, 10, rounds=15)
    for name in others:
        slower = f"{times.ratio(name, 'plain'):.1f} times as long as plain"
        yield f"nested, 20 KB, {name}", f"{slower}, {times.microseconds(name):,.1f} µs"
    mask = Omissions(frozenset(), (re.compile(r"\d+ ms"),))
    for name, size in (("20 KB", 20_000), ("2 MB", 2_000_000)):
        times = Times({name: repeated(partial(fingerprint, text(size), mask))}, 1, rounds=15)
        yield f"text, {name}, under a mask", f"{times.microseconds(name):,.1f} µs"
    record = nested(1_000_000)
    shared = [{"id": n, "record": record} for n in range(1000)]
    seconds = (
        Times({"shared": repeated(partial(fingerprint, shared))}, 1, rounds=3).microseconds("shared") / 1e6
    )
    tracemalloc.start()
    fingerprint(shared)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "1,000 rows that share a record of 1 MB", f"{peak / 1e6:.0f} MB at the peak, {seconds:.2f} s"
