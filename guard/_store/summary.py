"""Read a run from the fields of its `state`, and the time on Redis's clock."""

import math
from datetime import datetime, timedelta
from typing import Any

from pydantic_core import from_json

from guard._models.policy import Policy
from guard._models.records import Outcome, Reason, Snapshot, Verdict, is_past_time
from guard._store import state as stored
from guard._store.requests import Reply


class Outline:
    """The few fields of a `Snapshot` that runs are most often picked and ranked by."""

    __slots__ = ("_state", "id")

    FIELDS = ("epoch", "labels", "verdict", "last_seen_ms", "turns", "tokens", "cost_nanodollars")

    def __init__(self, run_id: str, reply: Reply) -> None:
        self.id = run_id
        self._state: stored.Fields = reply["state"]

    @property
    def epoch(self) -> str:
        return self._state.get("epoch", "")

    @property
    def labels(self) -> dict[str, str]:
        labels: dict[str, str] = from_json(self._state.get("labels", "{}"))
        return labels

    @property
    def outcome(self) -> Outcome | None:
        """That of its verdict, or `None` while it is live."""
        return Outcome.named(self._state["verdict"]) if "verdict" in self._state else None

    @property
    def last_seen(self) -> datetime:
        return stored.moment(self._state.get("last_seen_ms", 0))

    @property
    def turns(self) -> int:
        return int(self._state.get("turns", 0))

    @property
    def tokens(self) -> int:
        return int(self._state.get("tokens", 0))

    @property
    def cost(self) -> float:
        return float(stored.counter(self._state, "cost"))


class Summary(Outline):
    """The main fields of a `Snapshot`, each worked out only when it is read."""

    __slots__ = ("_now_ms",)

    def __init__(self, run_id: str, reply: Reply) -> None:
        super().__init__(run_id, reply)
        self._now_ms: int = reply["now_ms"]

    def __getattr__(self, name: str) -> Any:
        """Read any other counter, such as `provider_retries`."""
        if name not in stored.COUNTERS:
            raise AttributeError(f"a Summary has no {name!r}; its snapshot() may")
        return stored.counter(self._state, name)

    @property
    def weighted_tokens(self) -> int:
        """As lua/lib/records/weights.lua counts them."""
        cached = int(self._state.get("cache_read_tokens", 0))
        weight = float(self._state.get("cache_read_weight", 1))
        return self.tokens - cached + math.floor(cached * weight + 0.5)

    @property
    def elapsed(self) -> timedelta:
        """As lua/lib/runtime/clock.lua counts it, up to the verdict."""
        state = self._state
        if "verdict_elapsed_ms" in state:
            return int(state["verdict_elapsed_ms"]) * stored.MILLISECOND
        until_ms = int(state.get("paused_at_ms", self._now_ms))
        running_ms = until_ms - int(state.get("started_at_ms", until_ms)) - int(state.get("paused_ms", 0))
        return max(0, running_ms) * stored.MILLISECOND

    @property
    def started_at(self) -> datetime:
        return stored.moment(self._state.get("started_at_ms", 0))

    @property
    def taken_at(self) -> datetime:
        return stored.moment(self._now_ms)

    @property
    def policy(self) -> Policy:
        return stored.policy(self._state)

    @property
    def reason(self) -> Reason | None:
        """That of its verdict."""
        return Reason.named(self._state["verdict_reason"]) if "verdict_reason" in self._state else None

    @property
    def paused(self) -> bool:
        return "paused_at_ms" in self._state

    @property
    def waiting_for(self) -> str | None:
        causes = from_json(self._state.get("paused_lanes", "{}")).values()
        return min((cause for cause in causes if isinstance(cause, str)), default=None)

    @property
    def verdict(self) -> Verdict | None:
        return stored.verdict(self._state) if "verdict" in self._state else None

    @property
    def shadow_verdict(self) -> Verdict | None:
        return stored.verdict(self._state, "shadow_verdict") if "shadow_verdict" in self._state else None

    @property
    def is_overdue(self) -> bool:
        has_verdict = "verdict" in self._state or "shadow_verdict" in self._state
        return not has_verdict and is_past_time(self.elapsed, self.policy)

    def snapshot(self) -> Snapshot:
        """Build the whole snapshot from the same reading, without I/O."""
        state = self._state
        paused = from_json(state.get("paused_lanes", "{}"))
        names = sorted([field.removeprefix("lane:") for field in state if field.startswith("lane:")])
        lanes = {name: _lane(state, name, name in paused) for name in names}
        stalls = {reason for lane in lanes.values() for reason in lane["warnings"]}
        return Snapshot.model_validate(
            {
                "id": self.id,
                "epoch": self.epoch,
                "continues": state.get("continues"),
                "policy": self.policy,
                "labels": self.labels,
                **stored.counters(state),
                "elapsed": self.elapsed,
                "cache_read_tokens": state.get("cache_read_tokens", 0),
                "estimated_tokens": state.get("estimated_tokens", 0),
                "weighted_tokens": self.weighted_tokens,
                "lanes": lanes,
                "warnings": [*state.get("warned", "").split(), *sorted(stalls)],
                "started_at": self.started_at,
                "last_seen": self.last_seen,
                "last_worker": state.get("last_worker", ""),
                "paused": self.paused,
                "waiting_for": self.waiting_for,
                "taken_at": self.taken_at,
                "verdict": self.verdict,
                "shadow_verdict": self.shadow_verdict,
            }
        )


def _lane(state: stored.Fields, name: str, paused: bool) -> dict[str, Any]:
    record = from_json(state[f"lane:{name}"])
    return {
        "turn": record.get("turn", 0),
        "no_progress": record.get("no_progress", 0),
        "nothing_new": record.get("nothing_new", 0),
        "waits": record.get("waits", 0),
        "repeats": record.get("repeats", int("last_call" in record)),
        "strikes": max(record.get("strikes", {}).values(), default=0),
        "warnings": sorted(record.get("warnings", ())),
        "checkpoint": state.get(f"checkpoint:{name}"),
        "finished": "finished" in record,
        "paused": paused,
        "stopped": record.get("stopped"),
    }
