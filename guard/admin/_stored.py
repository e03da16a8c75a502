"""Read and delete what is stored for runs, key by key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from guard._client import run as runs
from guard._client import shared
from guard._client.blocking import Guard, Run, drain
from guard._client.delivery.dispatcher import Dispatcher
from guard._client.delivery.index import Entry
from guard._client.fleet import finding, listing
from guard._completion import complete
from guard._models.shared import BudgetStatus, SharedBudget
from guard._redis.connections import Command
from guard._redis.transport import TimedCall
from guard._store.keys import PARTS
from guard._store.requests import nothing
from guard._store.summary import Outline, Summary
from guard.limits import ID_BYTES, checked_labels, checked_text


@dataclass(frozen=True, slots=True)
class Evidence:
    """An entry of a lane's ledger: one call with one result, and how often it was seen."""

    lane: str
    tool: str
    error: str | None
    count: int


def evidence(run: Run) -> list[Evidence]:
    """Return the run's ledger, the most repeated first."""
    key, cursor = run._keys[PARTS.index("ledger")], None
    entries: dict[bytes, bytes] = {}
    while cursor != b"0":
        cursor, row = _send(run._dispatcher, key, ("HSCAN", key, cursor or 0, "COUNT", 1000))
        entries.update(zip(row[::2], row[1::2], strict=True))
    found = []
    for field, value in entries.items():
        lane, _, name = field.decode().rpartition(":")
        if name != "order" and not name.startswith(("failed-", "gist-")):
            tool, error, count, *_ = value.decode().split()
            found.append(Evidence(lane, tool, None if error == "-" else error, int(count)))
    return sorted(found, key=lambda entry: (-entry.count, entry.lane, entry.tool))


def keys(run: Run) -> dict[str, timedelta | None]:
    """Return the keys that the run has, each with its TTL, or `None` if it never expires."""
    ttls = {key.decode(): _send(run._dispatcher, key, ("PTTL", key)) for key in run._keys}
    return {key: None if ms == -1 else timedelta(milliseconds=ms) for key, ms in ttls.items() if ms != -2}


def delete(run: Run) -> None:
    """Remove the run. Its workers get `RunNotFound`, and its id can be started anew."""
    dispatcher, state = run._dispatcher, run._keys[0]
    epoch, owed, plan = _send(dispatcher, state, ("HMGET", state, "epoch", "owed", "plan"))
    if owed:  # any call settles that
        complete(dispatcher.call(run._request("settled", nothing, is_sweep=True)))
    _send(dispatcher, state, ("DEL", *run._keys))
    if plan:
        record = dispatcher.keys.record(run.id)
        _send(dispatcher, record, ("HDEL", record, "counted_until_ms"))
    if epoch:
        complete(dispatcher.index.remove(Entry(epoch.decode(), run.id)))


def summary(run: Run) -> Summary:
    """Read one run, as `summaries` does many."""
    return complete(runs.summary(run))


def summaries(
    guard: Guard,
    labels: Mapping[str, str] | None = None,
    *,
    live: bool = False,
    on_error: listing.OnError | None = None,
) -> Iterator[Summary]:
    """Do as `guard.runs`, to pick a few runs out of many: only `Summary.snapshot()` builds the whole.

    With `live`, it yields only runs without a verdict, at a cost that does not grow with the others.
    """
    return drain(listing.summaries(guard._dispatcher, checked_labels(labels), on_error, live=live))


def indexed(
    guard: Guard, labels: Mapping[str, str] | None = None, *, on_error: listing.OnError | None = None
) -> Iterator[Summary]:
    """Do as `summaries` with `live`, but never scan. It misses the runs that release 0.1.0 started."""
    return drain(listing.indexed(guard._dispatcher, checked_labels(labels), on_error))


def outlines(
    guard: Guard, labels: Mapping[str, str] | None = None, *, on_error: listing.OnError | None = None
) -> Iterator[Outline]:
    """Do as `summaries`, but read only a few fields of each run, which takes half as long."""
    return drain(listing.outlines(guard._dispatcher, checked_labels(labels), on_error))


def ids(guard: Guard, beginning: str) -> list[str]:
    """Return the ids of the runs that have this beginning, in order."""
    dispatcher = guard._dispatcher
    pages = drain(finding.all_runs(dispatcher, checked_text("run id", beginning, ID_BYTES)))
    return sorted({dispatcher.keys.run_id(key) for _, page in pages for key in page})


def definition(guard: Guard, name: str) -> SharedBudget:
    """Return the shared budget of this name without its limits, which each run's policy has."""
    return complete(shared.definition(guard._dispatcher, name))[0]


def spending(guard: Guard, name: str | None = None) -> Iterator[BudgetStatus]:
    """Yield the counters of a shared budget, or of all, in every period that is still kept."""
    return drain(shared.statuses(guard._dispatcher, name, past=True))


def keys_without_ttl(guard: Guard) -> Iterator[str]:
    """Yield the keys under the guard's prefix that would never expire."""
    for node, page in drain(finding.pages(guard._dispatcher, guard._dispatcher.keys.pattern("*"))):
        read = partial(TimedCall.exchange, node=node, commands=[("PTTL", key) for key in page])
        ttls = complete(guard._dispatcher.transport.retrying(read))
        yield from (key.decode(errors="replace") for key, ms in zip(page, ttls, strict=True) if ms == -1)


def _send(dispatcher: Dispatcher, key: bytes, command: Command) -> Any:
    return complete(dispatcher.transport.retrying(partial(TimedCall.send, key=key, command=command)))
