"""Define the budgets that runs share, and what their counters show."""

from datetime import datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictStr, TypeAdapter
from pydantic.dataclasses import dataclass

from guard._models.fields import Count, DollarsOrZero, Duration
from guard._models.periods import Period
from guard.limits import ID_BYTES, LABEL_BYTES, checked_text

_NAMED_PERIODS = ("hour", "day", "week", "month", "total")


def _period(value: object) -> object:
    if isinstance(value, str) and value.strip().lower() in _NAMED_PERIODS:
        return value.strip().lower()
    try:
        length = TypeAdapter(Duration).validate_python(value)
    except ValueError:
        raise ValueError(
            f"{value!r} is no period: use {', '.join(_NAMED_PERIODS)}, or a length like 90s"
        ) from None
    if length < timedelta(seconds=1):
        raise ValueError("a period must be a second or more")
    return length


def _zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except LookupError, ValueError, OSError:
        known = {zone.lower(): zone for zone in available_timezones()}
    if name.strip().lower() not in known:
        raise ValueError(f"{name!r} is no time zone: use a name such as Europe/Berlin")
    return known[name.strip().lower()]


def _none_if_off(value: object) -> object:
    """Read "none" as `None`, since TOML has no null."""
    return None if isinstance(value, str) and value.lower() == "none" else value


_Off = BeforeValidator(_none_if_off)


@dataclass(frozen=True, config=ConfigDict(extra="forbid", defer_build=True))
class SharedBudget:
    """Limits on what runs spend together in each period: those with one value of the label `per`, or all.

    With no limit it only meters.
    """

    per: Annotated[StrictStr, Field(min_length=1, max_length=LABEL_BYTES)] | None = None
    period: Annotated[Period, BeforeValidator(_period)] = "day"
    zone: Annotated[StrictStr, AfterValidator(_zone)] = "UTC"
    max_cost: Annotated[DollarsOrZero | None, _Off] = None
    max_tokens: Annotated[Count | None, _Off] = None
    max_runs: Annotated[Count | None, _Off] = None
    name: StrictStr | None = None
    """By default the likes of `tenant/day`, `all/month` and `tenant/90s`."""

    def __post_init__(self) -> None:
        if isinstance(self.period, timedelta) and self.zone != "UTC":
            raise ValueError("a length is counted from the Unix epoch: for a zone, name a period such as day")
        name = f"{self.per or 'all'}/{self.period_name}" if self.name is None else self.name
        object.__setattr__(self, "name", checked_text("a shared budget's name", name, ID_BYTES))

    @property
    def period_name(self) -> str:
        if isinstance(self.period, str):
            return self.period
        return f"{self.period.total_seconds():.3f}".rstrip("0").rstrip(".") + "s"


class ModelSpend(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    tokens: int
    cost: float


class BudgetStatus(BaseModel):
    """A shared budget's counter for one value of its label, in one period.

    The limits are an override's, if one stands, or else those of the last run that used the counter.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    name: str
    value: str | None
    tokens: int
    weighted_tokens: int
    """What `max_tokens` judges: `tokens`, with each cache read at its run's `cache_read_weight`."""
    cost: float
    runs: int
    max_tokens: int | None
    max_cost: float | None
    max_runs: int | None
    overridden: list[str]
    """The limits that an override has set."""
    starts_at: datetime | None
    resets_at: datetime | None
    by_model: dict[str, ModelSpend]
    """The first 32 models, and then "(other)" for the rest. Usage that names no model is "(unnamed)"."""
    taken_at: datetime
