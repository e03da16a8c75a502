"""Follow the warnings and verdicts that the scripts publish."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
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
                for message in _messages(subscription):
                    if message["type"] == "subscribe":
                        has_begun = is_watching = True
                        on_status(f"watching {name}")
                    elif event := _event(message["data"]):
                        yield event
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


def _messages(subscription: Any) -> Iterator[dict[str, Any]]:
    """Yield the messages, and ping a quiet server, so that a dead one is not taken for a healthy fleet."""
    awaits_answer = True
    while True:
        if message := subscription.get_message(timeout=_QUIET_SECONDS):
            awaits_answer = False
            if message["type"] != "pong":
                yield message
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
