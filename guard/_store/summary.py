"""A whole run, read from the fields of its `state`."""

from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic_core import from_json

from guard._models.policy import Policy
from guard._models.records import Snapshot, Verdict, is_past_time
from guard._models.usage import NANODOLLARS
from guard._store.state import MILLISECOND, Fields, policy, verdict


class Summary:
    """The fields of a `Snapshot` that runs are picked and ranked by, each worked out only when it is read."""

    __slots__ = ("_now_ms", "_state")

    def __init__(self, state: Fields, now_ms: int) -> None:
        self._state, self._now_ms = state, now_ms

    @property
    def id(self) -> str:
        return self._state["id"]

    @property
    def policy(self) -> Policy:
        return policy(self._state)

    @property
    def labels(self) -> dict[str, str]:
        labels: dict[str, str] = from_json(self._state["labels"])
        return labels

    @property
    def turns(self) -> int:
        return int(self._state["turns"])

    @property
    def tokens(self) -> int:
        return int(self._state["tokens"])

    @property
    def cost(self) -> float:
        return int(self._state["cost_nanodollars"]) / NANODOLLARS

    @property
    def provider_retries(self) -> int:
        return int(self._state["provider_retries"])

    @property
    def context_recoveries(self) -> int:
        return int(self._state["context_recoveries"])

    @property
    def elapsed(self) -> timedelta:
        state = self._state
        if "verdict" in state:
            return int(state["verdict_elapsed_ms"]) * MILLISECOND
        until_ms = int(state.get("paused_at_ms", self._now_ms))
        return max(0, until_ms - int(state["started_at_ms"]) - int(state["paused_ms"])) * MILLISECOND

    @property
    def last_seen(self) -> datetime:
        return datetime.fromtimestamp(int(self._state["last_seen_ms"]) / 1000, UTC)

    @property
    def paused(self) -> bool:
        return bool(_paused_lanes(self._state))

    @property
    def verdict(self) -> Verdict | None:
        return verdict(self._state) if "verdict" in self._state else None

    @property
    def is_overdue(self) -> bool:
        has_verdict = "verdict" in self._state or "shadow_verdict" in self._state
        return not has_verdict and is_past_time(self.elapsed, self.policy)

    def snapshot(self) -> Snapshot:
        """The whole of the same reading, without I/O."""
        state = self._state
        paused = _paused_lanes(state)
        names = sorted([field[5:] for field in state if "lane:" in field and field.startswith("lane:")])
        lanes = {name: _lane(state, name, name in paused) for name in names}
        stalls = {reason for lane in lanes.values() for reason in lane["warnings"]}
        return Snapshot.model_validate(
            {
                "id": self.id,
                "epoch": state["epoch"],
                "policy": self.policy,
                "labels": self.labels,
                "turns": self.turns,
                "tokens": self.tokens,
                "cost": self.cost,
                "elapsed": self.elapsed,
                "provider_retries": self.provider_retries,
                "context_recoveries": self.context_recoveries,
                "lanes": lanes,
                "warnings": [*state.get("warned", "").split(), *sorted(stalls)],
                "started_at": int(state["started_at_ms"]),
                "last_seen": self.last_seen,
                "last_worker": state["last_worker"],
                "paused": bool(paused),
                "taken_at": self._now_ms,
                "verdict": self.verdict,
                "shadow_verdict": verdict(state, "shadow_verdict") if "shadow_verdict" in state else None,
            }
        )


def _paused_lanes(state: Fields) -> Any:
    return from_json(state["paused_lanes"]) if "paused_lanes" in state else ()


def _lane(state: Fields, name: str, paused: bool) -> dict[str, Any]:
    record = from_json(state[f"lane:{name}"])
    return {
        "turn": record["turn"],
        "no_progress": record.get("no_progress", 0),
        "waits": record.get("waits", 0),
        "repeats": record.get("repeats", int("last_call" in record)),
        "strikes": max(record.get("strikes", {}).values(), default=0),
        "warnings": sorted(record.get("warnings", ())),
        "checkpoint": state.get(f"checkpoint:{name}"),
        "finished": "finished" in record,
        "paused": paused,
    }
