"""Define the kinds of value that a policy holds, each with its checks."""

import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StrictStr, ValidationError

from guard.limits import BUDGET_DOLLARS, COUNT


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not a boolean")
    return value


def _duration(value: object) -> object:
    """Read seconds, or text such as "90m", "2h30m" or ISO 8601's "PT90M"."""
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
DollarsOrZero = Annotated[float, Field(ge=0, le=BUDGET_DOLLARS), BeforeValidator(_not_boolean)]
Duration = Annotated[
    timedelta, Field(ge=timedelta(milliseconds=1), le=timedelta(days=36_500)), BeforeValidator(_duration)
]
Keys = Annotated[Sequence[StrictStr], AfterValidator(tuple)]
Patterns = Annotated[Sequence[Annotated[StrictStr, AfterValidator(_pattern)]], AfterValidator(tuple)]


def faults(error: ValidationError) -> str:
    """Name each field that was refused, and why, on one line."""
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"]))) for fault in error.errors()
    )
