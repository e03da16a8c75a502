"""Lay shared budgets out for the scripts, and read their counters."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from pydantic_core import from_json, to_json

from guard._errors import BudgetSpent
from guard._models import periods
from guard._models.shared import BudgetStatus, ModelSpend, SharedBudget
from guard._models.usage import NANODOLLARS, nanodollars
from guard._store.keys import KeySpace
from guard._store.state import Fields, moment

_DAY_MS = 86_400_000
_KEPT = 400  # days, or periods if those are shorter
_PERIODS_AHEAD = 4
_UNITS = ("cost", "tokens", "runs")


def plan(keys: KeySpace, budgets: Sequence[SharedBudget], labels: Mapping[str, str], now_ms: int) -> str:
    """Lay out a run's budgets, as lua/lib/records/plan.lua explains.

    `now_ms` only saves a round trip, as a script asks for a new calendar if this one misses its own time.
    """
    laid_out = []
    for budget in budgets:
        if budget.per is not None and budget.per not in labels:
            raise ValueError(
                f"the shared budget {budget.name!r} is per {budget.per!r}, so the run needs that label: "
                f"give start labels={{{budget.per!r}: ...}}"
            )
        own = limits(budget)
        entry = layout(keys, budget, labels[budget.per] if budget.per else None, now_ms)
        laid_out.append(entry | {"limits": own, "shown": to_json(own).decode()})
    return to_json(laid_out).decode()


def layout(keys: KeySpace, budget: SharedBudget, value: str | None, now_ms: int) -> dict[str, Any]:
    name = str(budget.name)
    entry: dict[str, Any] = {
        "name": name,
        "definition": keys.definition(name),
        "key": keys.account(name, value),
        "meaning": meaning(budget),
        "keep_ms": keep_ms(budget),
    }
    if value is not None:
        entry["value"] = value
    if isinstance(budget.period, timedelta):
        entry["length_ms"] = periods.length_ms(budget.period)
    elif budget.period != "total":
        entry["calendar"] = _calendar(budget, now_ms)
    return entry


def limits(budget: SharedBudget) -> dict[str, str]:
    """Return the limits by unit, as text, which a script's JSON keeps exact."""
    cost = None if budget.max_cost is None else nanodollars(budget.max_cost)
    given = zip(_UNITS, (cost, budget.max_tokens, budget.max_runs), strict=True)
    return {unit: str(limit) for unit, limit in given if limit is not None}


def meaning(budget: SharedBudget) -> str:
    """Return what must be the same wherever the budget's name is used."""
    has_zone = isinstance(budget.period, str) and budget.period != "total"
    zone = budget.zone if has_zone else "UTC"
    return to_json({"per": budget.per, "period": budget.period_name, "zone": zone}).decode()


def defined(name: str, meaning: str) -> SharedBudget:
    fields = from_json(meaning)
    return SharedBudget(fields["per"], fields["period"], fields["zone"], name=name)


def keep_ms(budget: SharedBudget) -> int:
    if isinstance(budget.period, timedelta):
        return _KEPT * min(periods.length_ms(budget.period), _DAY_MS)
    return (7 if budget.period == "hour" else _KEPT) * _DAY_MS


def calendars(plan: str, now_ms: int) -> dict[str, list[int]]:
    """Return new calendars for the budgets of a plan that have one."""
    budgets = [defined(entry["name"], entry["meaning"]) for entry in from_json(plan) if "calendar" in entry]
    return {str(budget.name): _calendar(budget, now_ms) for budget in budgets}


def _calendar(budget: SharedBudget, now_ms: int) -> list[int]:
    boundaries = [periods.start_of(budget.period, budget.zone, now_ms)]
    for _ in range(_PERIODS_AHEAD):
        boundaries.append(periods.end_of(budget.period, budget.zone, boundaries[-1]) or 0)
    return boundaries


def blank(budget: SharedBudget, value: str | None, now_ms: int) -> dict[str, str]:
    """Return the fields of a counter that nothing has been spent of yet."""
    fields = {
        "name": budget.name,
        "value": value,
        "starts_at_ms": periods.start_of(budget.period, budget.zone, now_ms),
        "resets_at_ms": periods.end_of(budget.period, budget.zone, now_ms),
    }
    return {name: str(field) for name, field in fields.items() if field is not None}


def status(counter: Fields, now_ms: int) -> BudgetStatus:
    override = from_json(counter.get("override", "{}"))
    applied = (from_json(counter.get("limits", "{}")) or {}) | override
    resets_at_ms = counter.get("resets_at_ms")
    rows = {field: row.split() for field, row in counter.items() if field.startswith("model:")}
    return BudgetStatus.model_validate(
        {
            "name": counter["name"],
            "value": counter.get("value"),
            "tokens": counter.get("tokens", 0),
            "weighted_tokens": counter.get("weighted_tokens", 0),
            "cost": _in_unit("cost", counter.get("cost_nanodollars", "0")),
            "runs": counter.get("runs", 0),
            **{f"max_{unit}": _in_unit(unit, applied[unit]) if unit in applied else None for unit in _UNITS},
            "overridden": [f"max_{unit}" for unit in _UNITS if unit in override],
            "starts_at": resets_at_ms and moment(counter["starts_at_ms"]),
            "resets_at": resets_at_ms and moment(resets_at_ms),
            "by_model": {
                field.removeprefix("model:"): ModelSpend(tokens=int(tokens), cost=_in_unit("cost", cost))
                for field, (tokens, cost, *_) in sorted(rows.items())
            },
            "taken_at": moment(now_ms),
        }
    )


def refusal(spent: Mapping[str, Any]) -> BudgetSpent:
    unit, resets_at_ms = spent["unit"], spent.get("resets_at_ms")
    amounts = _in_unit(unit, spent["spent"]), _in_unit(unit, spent["limit"])
    resets_at = resets_at_ms and moment(resets_at_ms)
    return BudgetSpent(spent["budget"], spent.get("value"), unit, *amounts, resets_at)


def conflict(found: Mapping[str, str]) -> ValueError:
    other = from_json(found["meaning"])
    return ValueError(
        f"the name {found['budget']!r} is in use for a shared budget with per={other['per']!r}, "
        f"period={other['period']!r} and zone={other['zone']!r}: use those, or give this one a new name="
    )


def _in_unit(unit: str, stored: str) -> float:
    return int(stored) / NANODOLLARS if unit == "cost" else int(stored)
