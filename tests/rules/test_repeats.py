"""Repeated calls and repeated evidence."""

import pytest

from guard import ToolResult
from tests.support.turns import failure, fresh, kinds, read, start


def advice_after(run, results):
    return [(item.kind, item.tool, item.count) for item in run.begin().next(results).advice]


def test_a_call_is_flagged_at_each_threshold_and_no_later(guard):
    advice = advice_after(start(guard), [read(result=n) for n in range(20)])
    assert advice == [("repeated_call", "read", count) for count in (3, 5, 8)]


def test_failed_calls_count_too(guard):
    results = [read(), failure(name="a", tool="read"), failure("timeout", name="a", tool="read")]
    assert advice_after(start(guard), results) == [("repeated_call", "read", 3)]


def test_other_arguments_or_another_tool_break_the_row(guard):
    run = start(guard, evidence_threshold=None)
    assert advice_after(run, [read(), read(), read("b"), read(), read(), read(tool="cat"), read()]) == []


def test_a_new_row_is_flagged_again(guard):
    advice = advice_after(start(guard), [*[read()] * 3, fresh(), *[read()] * 3])
    assert advice == [("repeated_call", "read", 3)] * 2


def test_a_row_goes_on_across_workers_and_empty_turns(guard, make_guard):
    start(guard).begin().next([read(), read()]).end()
    assert advice_after(make_guard().run("r"), [read()]) == [("repeated_call", "read", 3)]


def test_arguments_as_json_text_are_the_same_call(guard):
    spellings = [{"a": 1, "b": 2}, '{"b":2, "a":1}', {"b": 2, "a": 1}]
    results = [ToolResult("read", arguments, n) for n, arguments in enumerate(spellings)]
    assert advice_after(start(guard), results) == [("repeated_call", "read", 3)]


def test_the_first_reminder_is_gentle_and_later_ones_are_firm(guard):
    first = start(guard, repeat_thresholds=(2, 13), evidence_threshold=None).begin().next([read()] * 2)
    later = first.next([read()] * 11)
    assert [(item.count, item.firm) for item in first.advice + later.advice] == [(2, False), (13, True)]
    assert later.reminder.replace("13", "2") != first.reminder


@pytest.mark.parametrize(("result", "is_firm"), [("post {}", False), ("no posts, in {} ms", True)])
def test_a_reminder_is_firm_only_if_the_gist_repeats(guard, result, is_firm):
    turn = start(guard).begin().next([read(result=result.format(n)) for n in range(5)])
    assert [(item.count, item.firm) for item in turn.advice] == [(3, False), (5, is_firm)]


def test_evidence_is_flagged_once_however_it_is_interleaved(guard):
    turn = start(guard).begin()
    told = [kinds(turn := turn.next([read(), fresh()])) for _ in range(7)]
    assert told == [[], [], ["repeated_evidence"], [], [], [], []]


def test_a_repeated_call_speaks_alone_and_spends_the_reminder_of_its_evidence(guard):
    run = start(guard)
    assert advice_after(run, [read()] * 3) == [("repeated_call", "read", 3)]
    assert advice_after(run, [result for _ in range(4) for result in (fresh(), read())]) == []


def test_a_new_result_or_code_starts_a_count_of_its_own(guard):
    run = start(guard, repeat_thresholds=None)
    assert advice_after(run, [read(), read(result="y"), failure("denied", "a", "x", "read")] * 2) == []
    assert advice_after(run, [read(result="y")]) == [("repeated_evidence", "read", 3)]


def test_the_evidence_threshold_can_be_moved(guard):
    advice = advice_after(start(guard, evidence_threshold=2), [read(), fresh(), read()])
    assert advice == [("repeated_evidence", "read", 2)]


def test_both_reminders_can_be_switched_off(guard):
    assert advice_after(start(guard, repeat_thresholds=None, evidence_threshold=None), [read()] * 9) == []
