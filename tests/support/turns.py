"""Short ways to play turns and to read what came of them."""

from itertools import count

import pytest

from guard import Policy, RunStopped, ToolResult

_serial = count()


def start(guard, **policy):
    return guard.start("r", Policy(**policy))


def read(name="a", result="x", tool="read"):
    return ToolResult(tool, {"path": name}, result)


def fresh(tool="read"):
    """A success that no ledger has seen."""
    name = f"new-{next(_serial)}"
    return read(name, f"the text of {name}", tool)


def failure(error="policy_denied", name=None, result=None, tool="write"):
    """A failure whose arguments and output are new, unless they are given."""
    serial = next(_serial)
    return ToolResult(tool, {"path": name or serial}, result or f"failure {serial}", error)


def play(run, turns, lane="main"):
    """Play each result, or list of them, as one turn. Returns the kinds of advice by receiving turn."""
    told = {}
    for results in turns:
        turn = run.begin(lane=lane)
        if turn.advice:
            told[turn.number] = kinds(turn)
        turn.end(results if isinstance(results, list) else [results])
    return told


def kinds(turn):
    return [item.kind for item in turn.advice]


def stopped(call, *args, **kwargs):
    """The verdict with which `call` must raise `RunStopped`."""
    with pytest.raises(RunStopped) as stop:
        call(*args, **kwargs)
    return stop.value.verdict


def lane_of(run, lane="main"):
    return run.snapshot().lanes[lane]


def story(run, *only):
    """The run's events as "kind" or "kind/reason": all of them, or `only` those of some kinds."""
    events = [event for event in run.events() if not only or event.kind in only]
    return [f"{event.kind}/{event.reason}" if event.reason else str(event.kind) for event in events]


def pass_time(store, seconds):
    """Age the run made by `start` by moving its timestamps back, so that no test sleeps on its clock."""
    for field in ("started_at_ms", "paused_at_ms"):
        if store.hexists("guard:{r}:state", field):
            store.hincrby("guard:{r}:state", field, -1000 * seconds)
