"""A run's limits and thresholds."""

import json
import re
import tomllib
from collections.abc import Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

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

from guard.limits import BUDGET_DOLLARS, COUNT


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not a boolean")
    return value


def _duration(value: object) -> object:
    """Seconds, or text such as "90m", "2h30m" or ISO 8601's "PT90M"."""
    text = value.replace(" ", "").lower() if isinstance(value, str) else ""
    if re.fullmatch(r"\d{1,12}|(\d{1,9}(\.\d+)?[dhms]){1,4}", text):
        seconds = {"d": 86400, "h": 3600, "m": 60, "s": 1, "": 1}
        return sum(float(count) * seconds[unit] for count, unit in re.findall(r"([\d.]+)([dhms]?)", text))
    if text and not text.startswith("p"):
        raise ValueError("write a duration as seconds, or like 90m or 2h30m")
    return _not_boolean(value)


def _pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def _ascending(thresholds: Sequence[int]) -> tuple[int, ...]:
    if list(thresholds) != sorted(set(thresholds)):
        raise ValueError("must be in ascending order, each once")
    return tuple(thresholds)


Count = Annotated[int, Field(strict=True, ge=0, le=COUNT)]
Positive = Annotated[int, Field(strict=True, ge=1, le=COUNT)]
Threshold = Annotated[int, Field(strict=True, ge=2, le=COUNT)]
Thresholds = Annotated[Sequence[Threshold], Field(min_length=1, max_length=100), AfterValidator(_ascending)]
Dollars = Annotated[float, Field(ge=1e-9, le=BUDGET_DOLLARS), BeforeValidator(_not_boolean)]
Duration = Annotated[
    timedelta, Field(ge=timedelta(milliseconds=1), le=timedelta(days=36_500)), BeforeValidator(_duration)
]
Keys = Annotated[Sequence[StrictStr], AfterValidator(tuple)]
Patterns = Annotated[Sequence[Annotated[StrictStr, AfterValidator(_pattern)]], AfterValidator(tuple)]
Scope = Literal["result", "call"]


def faults(error: ValidationError) -> str:
    """On one line."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"]))) for fault in error.errors()
    )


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


class Policy(BaseModel):
    """What a run may spend, and how much repetition is a stall. `None` switches a limit off."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_turns: Positive = 500
    max_wall_time: Duration | None = timedelta(hours=2)
    max_tokens: Positive | None = 5_000_000
    max_cost: Dollars | None = None
    max_provider_retries: Count | None = 12
    max_context_recoveries: Count | None = 2
    max_attempts: Positive | None = 20
    warn_at: Annotated[float, Field(strict=True, gt=0, lt=1)] | None = 0.8
    repeat_thresholds: Thresholds | None = (3, 5, 8)
    evidence_threshold: Threshold | None = 3
    ledger_size: Positive = 256
    no_progress_warn: Positive | None = 4
    no_progress_stop: Positive | None = 8
    root_cause_warn: Positive | None = 2
    root_cause_stop: Positive | None = 3
    error_scopes: dict[StrictStr, Scope] = {
        "tool_error": "result",
        "non_zero_exit": "call",
        "timeout": "call",
        "not_found": "call",
    }
    tools: dict[StrictStr, ToolRule] = {}
    max_waits: Count | None = 100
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
            fields = parse(Path(path).read_text(encoding="utf-8-sig"))
            if not isinstance(fields, dict):
                raise ValueError("a policy must be an object")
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
        for rule in ("no_progress", "root_cause"):
            warn, stop = getattr(self, f"{rule}_warn"), getattr(self, f"{rule}_stop")
            if warn and stop and warn >= stop:
                raise ValueError(f"{rule}_warn ({warn}) must be below {rule}_stop ({stop}), or None")
        return self
