"""Define a run's limits and thresholds, and read them from a file."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
lazy import tomllib

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictStr,
    ValidationError,
    model_validator,
)

from guard._models.budgets import Limits
from guard._models.fields import Count, Duration, Keys, Patterns, Positive, Threshold, Thresholds, faults
from guard._models.shared import SharedBudget
from guard.limits import PREVIEW_CHARACTERS

Scope = Literal["result", "call"]


class ToolRule(BaseModel):
    """How the calls of one tool are judged."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    poll: StrictBool = False
    """Repeating it is expected, and a turn of polls that learns nothing is a wait."""
    progress: StrictBool = True
    """Whether its calls can be progress; not so for a `think` tool."""
    ignore_arguments: Keys = ()
    """Keys left out of its arguments, at any depth."""
    ignore_result: Keys = ()
    """Keys left out of its result, at any depth, in JSON text too."""
    mask: Patterns = ()
    """Regular expressions left out of the text in its arguments and its result."""


def tool_rules(stored: Mapping[str, Mapping[str, Any]]) -> dict[str, ToolRule]:
    """Read stored rules without checks, passing over fields that a later release has added."""

    def read(rule: Mapping[str, Any]) -> ToolRule:
        known = {field: rule[field] for field in ToolRule.model_fields if field in rule}
        lists: Any = {field: tuple(value) for field, value in known.items() if isinstance(value, list)}
        return ToolRule.model_construct(**known | lists)

    return {name: read(rule) for name, rule in stored.items()}


def _listed(budgets: object) -> object:
    if isinstance(budgets, Mapping | SharedBudget):
        raise ValueError("give a list of budgets, which in TOML is [[shared]], with two brackets")
    return () if budgets is None else budgets


def _named_apart(budgets: Sequence[SharedBudget]) -> tuple[SharedBudget, ...]:
    names = [budget.name for budget in budgets]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two budgets are named {twice[0]!r}: put their limits in one, or give one a name=")
    return tuple(budgets)


class Policy(Limits):
    """What a run may spend, and how much repetition is a stall. `None` switches a limit off.

    The limits themselves are the rows of `Limits`.
    """

    shared: Annotated[
        Sequence[SharedBudget], Field(max_length=8), BeforeValidator(_listed), AfterValidator(_named_apart)
    ] = ()
    cache_read_weight: Annotated[float, Field(strict=True, ge=0, le=1)] = 0.1
    warn_at: Annotated[float, Field(strict=True, gt=0, lt=1)] | None = 0.8
    repeat_thresholds: Thresholds | None = (3, 5, 8)
    evidence_threshold: Threshold | None = 3
    ledger_size: Positive = 256
    no_progress_warn: Positive | None = 4
    no_progress_stop: Positive | None = 8
    root_cause_warn: Positive | None = 2
    root_cause_stop: Positive | None = 3
    nothing_new_warn: Positive | None = 8
    nothing_new_stop: Positive | None = 16
    same_result_thresholds: Thresholds | None = (10, 25, 50)
    error_scopes: dict[StrictStr, Scope] = {
        "tool_error": "result",
        "non_zero_exit": "call",
        "timeout": "call",
        "not_found": "call",
    }
    tools: dict[StrictStr, ToolRule] = {}
    max_waits: Count | None = 100
    wait_seconds: Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)] | None = 10
    preview: Annotated[int, Field(strict=True, ge=0, le=PREVIEW_CHARACTERS)] | None = None
    on_lane_stuck: Literal["stop_run", "stop_lane"] = "stop_run"
    remind_on_budget: StrictBool = False
    shadow: StrictBool = False
    ttl: Duration = timedelta(hours=24)

    if TYPE_CHECKING:  # durations are read as a timedelta, but may be given as seconds or text

        def __init__(
            self,
            *,
            max_wall_time: timedelta | float | str | None = ...,
            ttl: timedelta | float | str = ...,
            **fields: Any,
        ) -> None: ...

    @classmethod
    def from_file(cls, path: str | PathLike[str]) -> Self:
        """Read a .toml or .json file of these fields. TOML has no null, so "none" switches a limit off."""
        parse = {".toml": tomllib.loads, ".json": json.loads}.get(Path(path).suffix.lower())
        try:
            if parse is None:
                raise ValueError("a policy file's name must end in .toml or .json")
            text = Path(path).read_text(encoding="utf-8-sig")
            fields = parse(text) if text.strip() else {}
            if not isinstance(fields, dict):
                raise ValueError("a policy must be an object")
            if not fields:
                raise ValueError("it sets nothing; for the defaults, give no policy file")
            return cls.model_validate(
                {name: None if str(value).lower() == "none" else value for name, value in fields.items()}
            )
        except ValidationError as error:
            raise ValueError(f"{path}: {faults(error)}") from None
        except UnicodeError:
            raise ValueError(f"{path}: the text is not UTF-8") from None
        except (OSError, ValueError, RecursionError) as error:
            raise ValueError(f"{path}: {getattr(error, 'strerror', error)}") from None

    @model_validator(mode="after")
    def _warn_before_stop(self) -> Self:
        for rule in ("no_progress", "root_cause", "nothing_new"):
            warn, stop = getattr(self, f"{rule}_warn"), getattr(self, f"{rule}_stop")
            if warn and stop and warn >= stop:
                raise ValueError(f"{rule}_warn ({warn}) must be below {rule}_stop ({stop}), or None")
        return self


def checked_policy(**fields: object) -> Policy:
    """Check fields that are given apart from a policy, and refuse bad ones with a plain `ValueError`."""
    try:
        return Policy.model_validate(fields)
    except ValidationError as error:
        raise ValueError(faults(error)) from None
