"""Convert the fields of a run's `state` hash to and from the public models.

An older or a newer release may have written the run. A field that it lacks reads as the value that keeps its
old behaviour, as in lua/lib/records/state.lua, and a field that is unknown here is passed over.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, get_args

from pydantic_core import from_json, to_json

from guard._models.budgets import BUDGETS, Unit
from guard._models.periods import length_ms
from guard._models.policy import Policy, tool_rules
from guard._models.records import Event, Snapshot, Verdict
from guard._models.shared import SharedBudget
from guard._models.usage import NANODOLLARS, nanodollars

type Fields = Mapping[str, str]

MILLISECOND = timedelta(milliseconds=1)
COUNTERS = {budget.counter: budget.unit for budget in BUDGETS if budget.counter}

_STALL_FACTS = ("tool", "error", "count", "first_turn", "last_turn", "preview")
_SUFFIXES = {Unit.COUNT: "", Unit.DOLLARS: "_nanodollars", Unit.TIME: "_ms"}
_UNITS = {"ttl": Unit.TIME} | {budget.limit: budget.unit for budget in BUDGETS}
POLICY_FIELDS = {name: name + _SUFFIXES[_UNITS.get(name, Unit.COUNT)] for name in Policy.model_fields}

# What can be switched off is off for a run that lacks it.
_ABSENT: dict[str, Any] = {
    name: None if type(None) in get_args(field.annotation) else field.default
    for name, field in Policy.model_fields.items()
} | {"error_scopes": {}, "cache_read_weight": 1}


def policy_fields(policy: Policy) -> dict[str, str]:
    return {field: policy_field(name, getattr(policy, name)) for name, field in POLICY_FIELDS.items()}


def policy_field(name: str, value: Any) -> str:
    if value is None:
        return "none"
    if isinstance(value, timedelta):
        value = length_ms(value)
    elif isinstance(value, bool):
        value = int(value)
    elif _UNITS.get(name) is Unit.DOLLARS:
        value = nanodollars(value)
    return to_json(value).decode()


def continuation_fields(old: Snapshot) -> dict[str, str]:
    """Return what a new run takes over from the one that it continues."""
    inherited = {"continues": old.id}
    for name, lane in old.lanes.items():
        if lane.checkpoint is not None:
            inherited |= {f"lane:{name}": '{"turn":0}', f"checkpoint:{name}": lane.checkpoint}
    return inherited


def policy(state: Fields) -> Policy:
    return _policy(tuple(map(state.get, POLICY_FIELDS.values())))


@lru_cache(256)
def _policy(stored: tuple[str | None, ...]) -> Policy:
    """Build a policy without checks, as another release may allow values that this one does not."""
    values = {name: _loaded(name, text) for name, text in zip(POLICY_FIELDS, stored, strict=True)}
    values["tools"] = tool_rules(values["tools"])
    values["shared"] = tuple(_shared_budgets(values["shared"]))
    return Policy.model_construct(**values)


def _shared_budgets(stored: Iterable[dict[str, Any]]) -> Iterator[SharedBudget]:
    for budget in stored:
        with suppress(ValueError):  # such as a period that a later release has added
            known = {it.name: budget[it.name] for it in fields(SharedBudget) if it.name in budget}
            yield SharedBudget(**known)


def _loaded(name: str, text: str | None) -> Any:
    if text is None:
        return _ABSENT[name]
    if text == "none":
        return None
    value = from_json(text)
    if isinstance(_ABSENT[name], bool):
        return value == 1
    return tuple(value) if isinstance(value, list) else _in_unit(value, _UNITS.get(name, Unit.COUNT))


def _in_unit(stored: Any, unit: Unit) -> Any:
    if unit is Unit.TIME:
        return stored * MILLISECOND
    return stored / NANODOLLARS if unit is Unit.DOLLARS else stored


def counter(state: Fields, name: str, prefix: str = "") -> Any:
    unit = COUNTERS[name]
    return _in_unit(int(state.get(prefix + name + _SUFFIXES[unit], 0)), unit)


def counters(state: Fields, prefix: str = "") -> dict[str, Any]:
    return {name: counter(state, name, prefix) for name in COUNTERS}


def moment(milliseconds: str | int) -> datetime:
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)


def verdict(state: Fields, name: str = "verdict") -> Verdict:
    return Verdict.model_validate(
        {
            "outcome": state[name],
            "reason": state.get(f"{name}_reason"),
            "note": state.get(f"{name}_note", ""),
            "lane": state.get(f"{name}_lane"),
            "worker": state.get(f"{name}_worker", ""),
            "at": moment(state.get(f"{name}_at_ms", 0)),
            "checkpoint": state.get(f"{name}_checkpoint"),
            **{fact: state.get(f"{name}_{fact}") for fact in _STALL_FACTS},
            **counters(state, f"{name}_"),
        }
    )


def event(record: Mapping[str, Any], run_id: str, labels: Mapping[str, str]) -> Event:
    return Event.model_validate({**record, "at": moment(record["at_ms"]), "run_id": run_id, "labels": labels})
