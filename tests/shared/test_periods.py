"""Periods, zones and the policies that name them."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from guard import Guard, Policy, SharedBudget, Usage
from guard._models.periods import end_of, start_of

HOUR = 3_600_000


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("period", "zone", "at", "start", "hours"),
    [
        ("day", "Europe/Berlin", "2027-03-28T12:00Z", "2027-03-27T23:00Z", 23),
        ("day", "Europe/Berlin", "2027-10-31T12:00Z", "2027-10-30T22:00Z", 25),
        ("hour", "Europe/Berlin", "2027-10-31T01:30Z", "2027-10-31T01:00Z", 1),
        ("hour", "Asia/Kathmandu", "2027-01-01T00:00Z", "2026-12-31T23:15Z", 1),
        ("week", "America/New_York", "2027-03-15T03:59Z", "2027-03-08T05:00Z", 167),
        ("month", "UTC", "2028-02-29T23:59Z", "2028-02-01T00:00Z", 29 * 24),
        ("day", "America/Havana", "2027-03-14T12:00Z", "2027-03-14T05:00Z", 23),
        (timedelta(hours=7), "UTC", "1970-01-02T00:00Z", "1970-01-01T21:00Z", 7),
    ],
)
def test_boundaries(period, zone, at, start, hours):
    assert (start_of(period, zone, ms(at)), end_of(period, zone, ms(at))) == (
        ms(start),
        ms(start) + hours * HOUR,
    )


@pytest.mark.parametrize("period", ["hour", "day", "week", "month"])
@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "America/Havana"]
)
def test_a_years_periods_neither_overlap_nor_leave_a_gap(period, zone):
    boundaries = [start_of(period, zone, ms("2027-01-01T00:00Z"))]
    while boundaries[-1] < ms("2028-01-01T00:00Z"):
        boundaries.append(end_of(period, zone, boundaries[-1]))
    for start, end in pairwise(boundaries):
        assert start_of(period, zone, start) == start_of(period, zone, end - 1) == start < end


@pytest.mark.parametrize("days", [-40, -1, 1, 40])
def test_a_workers_clock_decides_nothing(url, monkeypatch, days):
    now = datetime.now(UTC)
    monkeypatch.setattr("time.time_ns", lambda: round((now + timedelta(days)).timestamp() * 1e9))
    with Guard.from_url(url) as guard:
        guard.start("r", Policy(shared=[SharedBudget(zone="Asia/Tokyo")])).begin().end(usage=Usage(5))
        [status] = guard.budgets()
    assert (status.tokens, status.runs) == (5, 1)
    assert status.starts_at <= status.taken_at < status.resets_at
    assert status.starts_at.astimezone(ZoneInfo("Asia/Tokyo")).hour == 0


def test_a_policy_file_has_shared_budgets(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text(
        '[[shared]]\nper = "tenant"\nperiod = "Day"\nzone = "europe/berlin"\nmax_cost = 50\n'
        'max_runs = "none"\n'
        '[[shared]]\nperiod = "90s"\n'
    )
    policy = Policy.from_file(path)
    assert policy.shared == (
        SharedBudget("tenant", "day", "Europe/Berlin", 50),
        SharedBudget(period=timedelta(seconds=90)),
    )
    assert [budget.name for budget in policy.shared] == ["tenant/day", "all/90s"]
    assert Guard.from_url("memory://").start("r", policy, {"tenant": "a"}).snapshot().policy == policy


@pytest.mark.parametrize(
    ("budgets", "cause"),
    [
        ([{"zone": "Mars/Olympus"}], "no time zone"),
        ([{"zone": "../etc"}], "no time zone"),
        ([{"period": "daily"}], "no period"),
        ([{"period": 0.5}], "a second or more"),
        ([{"max_cost": 1}, {"max_runs": 1}], "two budgets are named 'all/day'"),
        ([{"name": str(number)} for number in range(9)], "at most 8"),
        ([{"max_turns": 1}], "max_turns"),
    ],
)
def test_a_bad_budget_names_its_cause(budgets, cause):
    with pytest.raises(ValueError, match=cause):
        Policy(shared=budgets)
