"""Keep the index of live runs, which a run enters before it is created and leaves once it has ended."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from guard._errors import GuardError
from guard._store.keys import KeySpace
from guard._store.requests import Ask


class Entry(NamedTuple):
    """A run in the index. With its epoch, it is never taken for a later run of the same id."""

    epoch: str
    run_id: str
    charge: str = ""
    """A charge to a run that has ended has an entry of its own, for as long as it owes a shared counter."""

    def __str__(self) -> str:
        head = f"{self.epoch}+{self.charge}" if self.charge else self.epoch
        return f"{head} {self.run_id}"

    @classmethod
    def read(cls, text: str) -> Entry:
        head, _, run_id = text.partition(" ")
        epoch, _, charge = head.partition("+")
        return cls(epoch, run_id, charge)


class Claim(NamedTuple):
    """The runs that were due by `by_ms`, and that no other sweep takes until `until_ms`."""

    entries: list[Entry]
    by_ms: int
    until_ms: int


def _is_settled(state: Mapping[str, str]) -> bool:
    return "verdict" in state and "owed" not in state


class Index:
    """Add runs to the index, claim them for a sweep, and take them out."""

    def __init__(self, ask: Ask, keys: KeySpace) -> None:
        self._ask, self._keys = ask, keys

    async def add(self, entry: Entry, due_in_ms: int) -> None:
        """Have a sweep look at the run no later than this."""
        reply = await self._ask("index_add", [self._keys.index], entry=str(entry), due_in_ms=due_in_ms)
        with suppress(GuardError):  # only tidying
            for old in map(Entry.read, reply.get("neglected", ())):
                found = await self._ask("snapshot", self._keys.of(old.run_id), epoch=old.epoch)
                if found["status"] == "not_found" or _is_settled(found["state"]):
                    await self.remove(old)

    async def remove(self, entry: Entry) -> None:
        with suppress(GuardError):  # a sweep makes up for it
            await self._ask("index_update", [self._keys.index], ended=[str(entry)])

    async def claim(self, most: int, claim_ms: int, earlier: Claim | None) -> Claim:
        """Take runs that are due, or that were at an `earlier` claim of the same sweep."""
        since = {"by_ms": earlier.by_ms} if earlier else {}
        reply = await self._ask("index_claim", [self._keys.index], most=most, claim_ms=claim_ms, **since)
        return Claim([*map(Entry.read, reply.get("entries", ()))], reply["by_ms"], reply["claimed_until_ms"])

    async def release(self, claim: Claim, due_in_ms: Mapping[Entry, int | None]) -> None:
        """Say when each claimed run is due again. One that has `None` leaves the index."""
        await self._ask(
            "index_update",
            [self._keys.index],
            ended=[str(entry) for entry, due in due_in_ms.items() if due is None],
            live={str(entry): due for entry, due in due_in_ms.items() if due is not None},
            claimed_until_ms=claim.until_ms,
        )
