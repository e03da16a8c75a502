"""The fields of a run's `state` hash, to and from the public models.

Times are handed to pydantic as they are stored: it reads a number of that size as milliseconds since 1970.
"""

from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any

from pydantic_core import from_json, to_json

from guard._models import Event, Snapshot, Verdict
from guard._policy import Policy
from guard._usage import NANODOLLARS, nanodollars

Fields = Mapping[str, str]

FORMAT = "1"

_MILLISECOND = timedelta(milliseconds=1)
_RENAMED = {"max_wall_time": "max_wall_time_ms", "ttl": "ttl_ms", "max_cost": "max_cost_nanodollars"}
POLICY_FIELDS = {name: _RENAMED.get(name, name) for name in Policy.model_fields}
_policy_values = itemgetter(*POLICY_FIELDS.values())


def policy_fields(policy: Policy) -> dict[str, str]:
    return {field: _stored(name, getattr(policy, name)) for name, field in POLICY_FIELDS.items()}


def _stored(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, timedelta):
        value = round(value / _MILLISECOND)
    elif isinstance(value, bool):
        value = int(value)
    elif name == "max_cost":
        value = nanodollars(value)
    return to_json(value).decode()


@lru_cache(256)
def _policy(stored: tuple[str, ...]) -> Policy:
    return Policy(**{name: _loaded(name, text) for name, text in zip(POLICY_FIELDS, stored, strict=True)})


def _loaded(name: str, text: str) -> Any:
    if text == "none":
        return None
    value = from_json(text)
    if POLICY_FIELDS[name].endswith("_ms"):
        return value * _MILLISECOND
    if name == "max_cost":
        return value / NANODOLLARS
    return bool(value) if name in ("shadow", "remind_on_budget") else value


def _counters(state: Fields, prefix: str, elapsed_ms: int) -> dict[str, Any]:
    return {
        "turns": state[prefix + "turns"],
        "tokens": state[prefix + "tokens"],
        "cost": int(state[prefix + "cost_nanodollars"]) / NANODOLLARS,
        "elapsed": elapsed_ms * _MILLISECOND,
        "provider_retries": state[prefix + "provider_retries"],
        "context_recoveries": state[prefix + "context_recoveries"],
    }


def verdict(state: Fields, name: str = "verdict") -> Verdict:
    return Verdict.model_validate(
        {
            "outcome": state[name],
            "reason": state.get(f"{name}_reason"),
            "note": state.get(f"{name}_note", ""),
            "lane": state.get(f"{name}_lane"),
            "worker": state[f"{name}_worker"],
            "at": int(state[f"{name}_at_ms"]),
            "checkpoint": state.get(f"{name}_checkpoint"),
            **_counters(state, f"{name}_", int(state[f"{name}_elapsed_ms"])),
        }
    )


def snapshot(state: Fields, now_ms: int) -> Snapshot:
    clock_ms = int(state.get("paused_at_ms", now_ms)) - int(state["started_at_ms"]) - int(state["paused_ms"])
    elapsed_ms = int(state.get("verdict_elapsed_ms", max(0, clock_ms)))
    paused = from_json(state.get("paused_lanes", "{}"))
    names = sorted([field[5:] for field in state if "lane:" in field and field.startswith("lane:")])
    lanes = {name: _lane(state, name, name in paused) for name in names}
    stalls = {reason for lane in lanes.values() for reason in lane["warnings"]}
    return Snapshot.model_validate(
        {
            "id": state["id"],
            "epoch": state["epoch"],
            "policy": _policy(_policy_values(state)),
            "labels": from_json(state["labels"]),
            "lanes": lanes,
            "warnings": [*state.get("warned", "").split(), *sorted(stalls)],
            "started_at": int(state["started_at_ms"]),
            "last_seen": int(state["last_seen_ms"]),
            "last_worker": state["last_worker"],
            "paused": bool(paused),
            "taken_at": now_ms,
            "verdict": verdict(state) if "verdict" in state else None,
            "shadow_verdict": verdict(state, "shadow_verdict") if "shadow_verdict" in state else None,
            **_counters(state, "", elapsed_ms),
        }
    )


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


def event(record: Mapping[str, Any], run_id: str, labels: Mapping[str, str]) -> Event:
    return Event.model_validate({**record, "at": record["at_ms"], "run_id": run_id, "labels": labels})
