"""Slow turns, and those that follow them."""

import pytest

from guard import ToolResult
from tests.support.turns import lane_of, play, read, start, stopped, story

SLEEP = ToolResult("sleep", {"seconds": 30}, None, seconds=30)


@pytest.mark.parametrize(
    "turns",
    [
        [SLEEP] * 2,
        [SLEEP, read()],
        [SLEEP, ToolResult("search", "oak", "try later", "rate_limited")],
        [ToolResult("shell", {"command": "sleep 20; ./check"}, "", "non_zero_exit", seconds=20)] * 2,
        [ToolResult("shell", ["sleep", "20"], "", "non_zero_exit", seconds=20)] * 2,
    ],
    ids=["slow calls", "a check after each", "backing off", "a failing check", "a command as a list"],
)
def test_a_wait_needs_no_tool_rule(guard, turns):
    run = start(guard)
    play(run, turns * 5)
    assert (story(run, "warning"), lane_of(run).no_progress, lane_of(run).strikes) == ([], 0, 0)


@pytest.mark.parametrize(
    ("results", "policy", "turns"),
    [
        ([SLEEP], {"max_waits": 3}, 1 + 3 + 8),
        ([SLEEP], {"wait_seconds": None}, 9),
        ([SLEEP], {"wait_seconds": 30.5}, 9),
        ([ToolResult("fetch", page, "x", seconds=4) for page in range(3)], {}, 9),
        ([ToolResult("shell", "make", "", "non_zero_exit", seconds=60)], {}, 3),
        ([ToolResult("shell", "sleep 1; make", "", "non_zero_exit", seconds=1)], {}, 3),
        ([ToolResult("search", "oak", "", "rate_limited")], {}, 3),
    ],
    ids=["endless", "off", "too short", "a batch", "a slow failure", "a short sleep", "no backing off"],
)
def test_what_is_stopped_all_the_same(guard, results, policy, turns):
    assert stopped(play, start(guard, **policy), [results] * 15).turns == turns


def test_only_the_next_turn_is_a_wait_too(guard):
    run = start(guard)
    play(run, [read(), SLEEP, read(), read()])
    assert (lane_of(run).waits, lane_of(run).no_progress) == (1, 1)


def test_its_reminders_are_gentle_and_allow_for_waiting(guard):
    turn = start(guard).begin().next([SLEEP] * 8)
    assert [(item.count, item.firm, item.waiting) for item in turn.advice] == [
        (n, False, True) for n in (3, 5, 8)
    ]
    assert "If you are waiting" in turn.reminder


@pytest.mark.parametrize(
    "field", [{"seconds": -1}, {"seconds": float("nan")}, {"seconds": "3"}, {"progress": 1}]
)
def test_bad_values_are_refused_by_name(field):
    with pytest.raises((TypeError, ValueError), match=next(iter(field))):
        ToolResult("tool", {}, None, **field)
