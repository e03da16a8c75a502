"""What an operator's tools need beyond `Guard`: the stored keys, the servers, and the fleet's notices."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

import redis
from pydantic_core import from_json
from redis.backoff import NoBackoff
from redis.retry import Retry

from guard import _listing, _state
from guard._completion import complete
from guard._errors import GuardUnavailable
from guard._guard import _checked_labels
from guard._link import Link
from guard._models import Event
from guard._redis.faults import passing_cause
from guard._redis.server import DEFAULT_TIMEOUT, Trip
from guard._redis.wire import Command
from guard._summary import Summary as Summary
from guard._sync import Guard, Run, drain

_QUIET_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Evidence:
    """An entry of a lane's ledger: one call with one result, and how often it was seen."""

    lane: str
    tool: str
    error: str | None
    count: int


def evidence(run: Run) -> list[Evidence]:
    """The run's ledger, the most repeated first."""
    key, cursor = run._keys[1], None
    entries: dict[bytes, bytes] = {}
    while cursor != b"0":
        cursor, row = _send(run._link, key, ("HSCAN", key, cursor or 0, "COUNT", 1000))
        entries.update(zip(row[::2], row[1::2], strict=True))
    found = []
    for field, value in entries.items():
        lane, _, name = field.decode().rpartition(":")
        if name != "order" and not name.startswith("failed-"):
            tool, error, count, *_ = value.decode().split()
            found.append(Evidence(lane, tool, None if error == "-" else error, int(count)))
    return sorted(found, key=lambda entry: (-entry.count, entry.lane, entry.tool))


def keys(run: Run) -> dict[str, timedelta | None]:
    """The keys that the run has, each with its TTL, or `None` if it never expires."""
    ttls = {key.decode(): _send(run._link, key, ("PTTL", key)) for key in run._keys}
    return {key: None if ms == -1 else timedelta(milliseconds=ms) for key, ms in ttls.items() if ms != -2}


def delete(run: Run) -> None:
    """Remove the run. Its workers get `RunNotFound`, and its id can be started anew."""
    _send(run._link, run._keys[0], ("DEL", *run._keys))


def summaries(
    guard: Guard, labels: Mapping[str, str] | None = None, *, on_error: _listing.OnError | None = None
) -> Iterator[Summary]:
    """As `guard.runs`, for picking a few runs out of many: only `Summary.snapshot()` builds the whole."""
    return drain(_listing.summaries(guard._link, _checked_labels(labels), on_error))


def keys_without_ttl(guard: Guard) -> Iterator[str]:
    """The keys under the guard's prefix that would never expire."""
    for node, page in drain(_listing.pages(guard._link, "*")):
        read = partial(Trip.exchange, node=node, commands=[("PTTL", key) for key in page])
        ttls = complete(guard._link.server.persist(read))
        yield from (key.decode(errors="replace") for key, ms in zip(page, ttls, strict=True) if ms == -1)


def primaries(guard: Guard) -> dict[str, redis.Redis]:
    """A plain client of each primary, by its address. Close them after use."""
    server = guard._link.server
    timeout = server.usual_wait or DEFAULT_TIMEOUT
    bounded = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), 0)}
    return {
        node.name: redis.Redis.from_pool(
            redis.ConnectionPool(node.connection_class, **{**node.settings, **bounded})
        )
        for node in complete(server.persist(Trip.primaries))
    }


def watch(guard: Guard, on_status: Callable[[str], object] = lambda status: None) -> Iterator[Event]:
    """Yield the warnings and verdicts of all runs as they happen, for ever.

    These are notices, not the record: none is kept while the connection is down, and a verdict comes before
    a replica has confirmed it. `on_status` is told when watching starts and when it is cut off.
    """
    link, has_begun, is_watching = guard._link, False, False
    while True:
        name = link.server.topology.name
        try:
            # A cluster passes each notice to every node, so any one will do.
            name, client = random.choice(list(primaries(guard).items()))
            with client, client.pubsub() as channel:
                channel.subscribe(link.keys.channel)
                for message in _messages(channel):
                    if message["type"] == "subscribe":
                        has_begun = is_watching = True
                        on_status(f"watching {name}")
                    elif event := _event(message["data"]):
                        yield event
        except (redis.RedisError, GuardUnavailable) as error:
            fault = (
                error
                if isinstance(error, GuardUnavailable)
                else f"Redis ({name}) {passing_cause(error, name)}"
            )
            if not has_begun:
                raise GuardUnavailable(str(fault)) from error
            if is_watching:
                on_status(f"{fault}; notices are missed until it is back")
            is_watching = False
            link.server.topology.doubt()
            time.sleep(0.5)


def _messages(channel: Any) -> Iterator[dict[str, Any]]:
    """A quiet server is pinged, so that a dead one is not taken for a healthy fleet."""
    awaits_answer = True
    while True:
        if message := channel.get_message(timeout=_QUIET_SECONDS):
            awaits_answer = False
            if message["type"] != "pong":
                yield message
        elif awaits_answer:
            raise redis.TimeoutError
        else:
            channel.ping()
            awaits_answer = True


def _event(data: bytes) -> Event | None:
    with suppress(ValueError, LookupError, TypeError):  # anyone can publish on a channel
        notice = from_json(data)
        return _state.event(notice["event"], notice["run_id"], notice["labels"])
    return None


def _send(link: Link, key: bytes, command: Command) -> Any:
    return complete(link.server.persist(partial(Trip.send, key=key, command=command)))
