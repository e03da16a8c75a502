"""Follow the warnings and verdicts that the scripts publish."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import redis
from pydantic_core import from_json

from guard._client.blocking import Guard
from guard._errors import GuardUnavailable
from guard._models.records import Event
from guard._redis.faults import transient_cause
from guard._store import state as stored
from guard.admin._servers import primaries

_QUIET_SECONDS = 2
_BATCH = 1000


def channel(guard: Guard) -> str:
    """Return the channel on which the guard's runs publish their warnings and verdicts."""
    return guard._dispatcher.keys.channel


def watch(guard: Guard, on_status: Callable[[str], object] = lambda status: None) -> Iterator[Event]:
    """Yield the warnings and verdicts of all runs as they happen, for ever.

    These are notices, not the record: none is kept while the connection is down, and a verdict comes before
    a replica has confirmed it. `on_status` is told when watching starts and when it is cut off.
    """
    dispatcher, has_begun, is_watching = guard._dispatcher, False, False
    while True:
        name = dispatcher.transport.topology.name
        try:
            # A cluster passes each notice to every node, so any one will do.
            name, client = random.choice(list(primaries(guard).items()))
            with client, client.pubsub() as subscription:
                subscription.subscribe(channel(guard))
                for messages in _batches(subscription):
                    if not is_watching:  # the first confirms the subscription
                        has_begun = is_watching = True
                        on_status(f"watching {name}")
                    notices = (message["data"] for message in messages if message["type"] == "message")
                    yield from _in_our_database(guard, client, list(filter(None, map(_event, notices))))
        except (redis.RedisError, GuardUnavailable) as error:
            if isinstance(error, GuardUnavailable):
                fault = str(error)
            else:
                fault = f"Redis ({name}) {transient_cause(error, name)}"
            if not has_begun:
                raise GuardUnavailable(fault) from error
            if is_watching:
                on_status(f"{fault}; notices are missed until it is back")
            is_watching = False
            dispatcher.transport.topology.invalidate()
            time.sleep(0.5)


def _in_our_database(guard: Guard, client: redis.Redis, events: list[Event]) -> Iterator[Event]:
    """Leave out the events of runs that are not stored here, as a server's databases share its channels."""
    reads = client.pipeline(transaction=False)
    for event in events:
        reads.hlen(guard._dispatcher.keys.state(event.run_id))
    # A refusal, as from another shard of a cluster, proves nothing.
    sizes = reads.execute(raise_on_error=False)
    return (event for event, size in zip(events, sizes, strict=True) if size != 0)


def _batches(subscription: Any) -> Iterator[list[dict[str, Any]]]:
    """Yield what has arrived. A quiet server is pinged, lest a dead one be taken for a healthy fleet."""
    awaits_answer = True
    while True:
        if message := subscription.get_message(timeout=_QUIET_SECONDS):
            awaits_answer = False
            yield [message, *islice(iter(subscription.get_message, None), _BATCH)]
        elif awaits_answer:
            raise redis.TimeoutError
        else:
            subscription.ping()
            awaits_answer = True


def _event(data: bytes) -> Event | None:
    with suppress(ValueError, LookupError, TypeError):  # anyone can publish on a channel
        notice = from_json(data)
        return stored.event(notice["event"], notice["run_id"], notice["labels"])
    return None
