"""The other ways in, small and large, each against the standard turn of the same moment."""

import json
from functools import partial
from pathlib import Path

from benchmarks.timing import TEXT, Rows, Times, Work, new_run, new_text, repeated, results, turns
from guard import Guard, Run, ToolResult, ToolRule, Usage
from guard.replay import RecordedRun, read_runs, replay
from tests.support.deployments import Cluster


def _begin_and_end(run: Run, reserve: Usage | None = None) -> Work:
    return repeated(lambda: run.begin(reserve=reserve).end(results(), usage=Usage(1000, 200)))


def _stalling(run: Run) -> Work:
    turn, failure = run.begin(), [ToolResult("run_tests", {}, TEXT, "non_zero_exit")]

    def work(times: int) -> None:
        nonlocal turn
        for _ in range(times):
            turn = turn.next(failure, usage=Usage(1000, 200))

    return work


def _replay_file(guard: Guard, path: Path) -> None:
    for run in read_runs([path]):
        if isinstance(run, RecordedRun):
            replay(guard, run)


def _against_a_turn(guard: Guard, name: str, work: Work, each: int = 100, units: int = 1) -> tuple[str, str]:
    standard = turns(new_run(guard).begin())
    standard(300)
    times = Times({name: work, "turn": lambda times: standard(times * min(units, 100))}, each, rounds=9)
    ratio = times.ratio(name, "turn") * min(units, 100) / units
    return name, f"{ratio:.2f} turns, {times.microseconds(name) / units:,.0f} µs"


def calls(url: str, directory: Path) -> Rows:
    with Guard.from_url(url) as guard:
        yield _against_a_turn(guard, "begin and end", _begin_and_end(new_run(guard)))
        for others in (0, 1000):
            run = new_run(guard)
            for lane in range(others):
                run.begin(lane=str(lane), reserve=Usage(1))
            yield _against_a_turn(
                guard, f"  with a reserve, beside {others:,} holds", _begin_and_end(run, Usage(2000))
            )
        for size in (10, 100, 1000):
            yield _against_a_turn(
                guard,
                f"a call in a batch of {size:,}",
                turns(new_run(guard).begin(), size),
                1000 // size,
                size,
            )
        for name, rule in (
            ("a mask", ToolRule(mask=[r"\d+ ms"])),
            ("ignored keys", ToolRule(ignore_result=["pid"], ignore_arguments=["why"])),
        ):
            yield _against_a_turn(
                guard, f"a turn under {name}", turns(new_run(guard, tools={"read_*": rule}).begin())
            )
        priced = turns(new_run(guard, max_cost=10**6).begin(), cost=0.01)
        yield _against_a_turn(guard, "a turn with a cost, under max_cost", priced)
        warned = turns(new_run(guard, warn_at=1e-9).begin())
        yield _against_a_turn(guard, "a turn past a budget's warning", warned)
        yield _against_a_turn(
            guard,
            "a turn without progress",
            _stalling(new_run(guard, no_progress_stop=None, nothing_new_stop=None, root_cause_stop=None)),
        )
        yield _against_a_turn(
            guard, "charge", repeated(partial(new_run(guard).begin().charge, Usage(1000, 200)))
        )
        yield _against_a_turn(guard, "run.charge", repeated(partial(new_run(guard).charge, Usage(1000, 200))))
        yield _against_a_turn(guard, "start", repeated(lambda: new_run(guard)))
        yield _against_a_turn(guard, "snapshot", repeated(new_run(guard).snapshot))
        with Cluster(directory) as cluster, Guard.from_url(cluster.url) as sharded:
            yield _against_a_turn(guard, "a turn on a cluster", turns(new_run(sharded).begin()))
        in_memory = Guard.from_url("memory://")
        yield _against_a_turn(guard, "a turn on memory://", turns(new_run(in_memory).begin()), 30)
        for length in (10, 400):
            path = directory / f"{length}.jsonl"
            calls = [{"tool": "read", "arguments": n, "result": new_text()} for n in range(length)]
            path.write_text(json.dumps({"turns": [{"calls": [call]} for call in calls]}))
            play = repeated(partial(_replay_file, guard, path))
            yield _against_a_turn(guard, f"a replayed turn, in runs of {length}", play, 400 // length, length)
