"""The fields of a run's `state` hash, to and from the public models.

Times are handed to pydantic as they are stored: it reads a number of that size as milliseconds since 1970.
"""

from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from operator import itemgetter
from typing import Any

from pydantic_core import from_json, to_json

from guard._models.policy import Policy
from guard._models.records import Event, Verdict
from guard._models.usage import NANODOLLARS, nanodollars

Fields = Mapping[str, str]

MILLISECOND = timedelta(milliseconds=1)
_RENAMED = {"max_wall_time": "max_wall_time_ms", "ttl": "ttl_ms", "max_cost": "max_cost_nanodollars"}
POLICY_FIELDS = {name: _RENAMED.get(name, name) for name in Policy.model_fields}
_policy_values = itemgetter(*POLICY_FIELDS.values())


def policy_fields(policy: Policy) -> dict[str, str]:
    return {field: _stored(name, getattr(policy, name)) for name, field in POLICY_FIELDS.items()}


def _stored(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, timedelta):
        value = round(value / MILLISECOND)
    elif isinstance(value, bool):
        value = int(value)
    elif name == "max_cost":
        value = nanodollars(value)
    return to_json(value).decode()


def policy(state: Fields) -> Policy:
    return _policy(_policy_values(state))


@lru_cache(256)
def _policy(stored: tuple[str, ...]) -> Policy:
    return Policy(**{name: _loaded(name, text) for name, text in zip(POLICY_FIELDS, stored, strict=True)})


def _loaded(name: str, text: str) -> Any:
    if text == "none":
        return None
    value = from_json(text)
    if POLICY_FIELDS[name].endswith("_ms"):
        return value * MILLISECOND
    if name == "max_cost":
        return value / NANODOLLARS
    return bool(value) if name in ("shadow", "remind_on_budget") else value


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
            "turns": state[f"{name}_turns"],
            "tokens": state[f"{name}_tokens"],
            "cost": int(state[f"{name}_cost_nanodollars"]) / NANODOLLARS,
            "elapsed": int(state[f"{name}_elapsed_ms"]) * MILLISECOND,
            "provider_retries": state[f"{name}_provider_retries"],
            "context_recoveries": state[f"{name}_context_recoveries"],
        }
    )


def event(record: Mapping[str, Any], run_id: str, labels: Mapping[str, str]) -> Event:
    return Event.model_validate({**record, "at": record["at_ms"], "run_id": run_id, "labels": labels})
