"""Work out the boundaries of a shared budget's periods, in milliseconds since 1970."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

type Period = Literal["hour", "day", "week", "month", "total"] | timedelta

_QUARTER_MS = 15 * 60 * 1000


def length_ms(period: timedelta) -> int:
    return round(period / timedelta(milliseconds=1))


def start_of(period: Period, zone: str, at_ms: int) -> int:
    """Return when the period that has this moment in it began."""
    if isinstance(period, timedelta):
        return at_ms - at_ms % length_ms(period)
    if period == "total":
        return 0
    if period == "hour":
        return next(ms for ms in _quarters(at_ms, -1) if _begins_hour(ms, zone))
    return _midnight(_first_day(period, _local(at_ms, zone).date()), zone)


def end_of(period: Period, zone: str, at_ms: int) -> int | None:
    """Return when the period that has this moment in it ends. A total never does."""
    if isinstance(period, timedelta):
        return start_of(period, zone, at_ms) + length_ms(period)
    if period == "total":
        return None
    if period == "hour":
        return next(ms for ms in _quarters(at_ms + _QUARTER_MS, 1) if _begins_hour(ms, zone))
    first = _first_day(period, _local(at_ms, zone).date())
    return _midnight(_first_day(period, first + timedelta({"day": 1, "week": 7, "month": 31}[period])), zone)


def _local(at_ms: int, zone: str) -> datetime:
    return datetime.fromtimestamp(at_ms // 1000, ZoneInfo(zone))


def _first_day(period: str, day: date) -> date:
    if period == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1) if period == "month" else day


def _midnight(day: date, zone: str) -> int:
    """Return the day's first moment, even if a change of the clocks skips or repeats its midnight."""
    return round(datetime.combine(day, time(), ZoneInfo(zone)).timestamp() * 1000)


def _quarters(from_ms: int, direction: int) -> Iterator[int]:
    """Walk by quarters of an hour, as zones differ by those, and some change their clocks by half an hour."""
    at_ms = from_ms - from_ms % _QUARTER_MS
    while True:
        yield at_ms
        at_ms += direction * _QUARTER_MS


def _begins_hour(at_ms: int, zone: str) -> bool:
    return _local(at_ms, zone).minute == 0
