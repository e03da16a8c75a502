"""Encode requests to the scripts, and read their replies."""

import os
import socket
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, Protocol

from pydantic_core import from_json, to_json
from xxhash import xxh3_64_hexdigest

from guard._errors import GuardError, LaneStopped, RunNotFound, RunStopped, TurnBusy, TurnDone
from guard._models.records import Event
from guard._store import counters
from guard._store import state as stored
from guard._store.scripts import script

type Reply = dict[str, Any]
type Ask = Callable[..., Awaitable[Reply]]
"""Calls a script by its name, with these keys and fields."""


def new_id() -> str:
    return os.urandom(8).hex()


def unguarded_id(attempt_id: str, number: int) -> str:
    """Return an id of its own for a turn whose number is a guess, and may be an earlier one of its loop."""
    return xxh3_64_hexdigest(f"{attempt_id} {number}".encode())


@cache
def this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=this_process.cache_clear)


class UnguardedTurn(Protocol):
    number: int
    _refusal: Exception | None


class Request[T]:
    """One call of a script, encoded once, so that a resend is the very same bytes."""

    may_wait = False
    """Under `on_unavailable="allow"`, whether the caller can go on before Redis has heard it."""
    sender: UnguardedTurn | None = None
    """The unguarded turn that makes the call, whose number and fate are known only once Redis is back."""
    acknowledge: Callable[[], list[Any]] | None = None
    """Call it once Redis has counted the request's spending. It returns the expenses that are news."""
    _changes: dict[str, object] = {}
    reply: Reply | None = None
    """The latest reply, even if the caller could not be told it."""

    def __init__(
        self,
        name: str,
        run_id: str,
        keys: tuple[bytes, ...],
        fields: dict[str, Any],
        read: Callable[[Reply], T],
    ) -> None:
        self.name, self.run_id, self.keys, self.fields, self.read = name, run_id, keys, fields, read
        self.script = script(name)
        self.lane: str = fields.get("lane", "main")
        self.body = to_json(fields)
        self.events: list[Event] = []

    def rewrite(self, name: str, **changes: object) -> None:
        """Make this a call of another script, or with other fields."""
        self.script = script(name)
        self.amend(**changes)

    def amend(self, **changes: object) -> None:
        """Send other fields from now on, leaving `fields` as they are. `None` takes a change back."""
        self._changes = {name: it for name, it in (self._changes | changes).items() if it is not None}
        self.body = to_json(self.fields | self._changes)

    def command(self, *, with_source: bool = False) -> tuple[Any, ...]:
        head = (b"EVAL", self.script.source) if with_source else (b"EVALSHA", self.script.sha)
        return (*head, len(self.keys), *self.keys, self.body)

    def decode(self, raw: bytes) -> Reply:
        """Read a reply, and keep the events that it brings: a resend's reply will have none."""
        reply: Reply = from_json(raw)
        self.reply = reply
        if "events" in reply:
            labels = from_json(reply["labels"])
            self.events += [stored.event(event, self.run_id, labels) for event in reply["events"]]
        return reply

    def result(self, reply: Reply) -> T:
        match reply["status"]:
            case "turn" | "ok" | "verdict":
                return self.read(reply)
            case "stopped":
                raise RunStopped(self.run_id, stored.verdict(reply["state"]))
            case "lane_stopped":
                raise LaneStopped(self.run_id, self.lane, reply["reason"])
            case "not_found":
                raise RunNotFound(self.run_id)
            case "busy":
                raise TurnBusy(self.run_id, self.lane, reply["number"], reply["retry_after_ms"] / 1000)
            case "done":
                facts = reply.get("checkpoint"), "finished" in reply, reply["handed_off"], "paused" in reply
                raise TurnDone(self.run_id, self.lane, reply["number"], *facts)
            case "budget_spent":
                raise counters.refusal(reply["spent"])
            case "conflict":
                raise counters.conflict(reply["conflict"])
            case "refused":
                raise ValueError(reply["message"])
            case status:
                assert status == "newer_format"
                raise GuardError(
                    f"run {self.run_id!r} is stored in format {reply['format']}, "
                    "which is newer than this worker: upgrade turnguard"
                )


def has_unconfirmed_verdict(reply: Reply) -> bool:
    return "state" in reply and "verdict_unconfirmed" in reply["state"]


def nothing(reply: Reply) -> None:
    """Read the reply of a call that returns nothing."""
