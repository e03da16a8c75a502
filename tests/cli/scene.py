"""A small fleet with one run of every kind."""

from contextlib import suppress

from guard import Policy, RunStopped, ToolResult, ToolRule, Usage
from tests.support.turns import failure, fresh, read


def play(run, results, tokens, cost=None, lane="main"):
    with suppress(RunStopped):
        for result in results:
            run.begin(lane=lane).end([result], usage=Usage(tokens, cost=cost))


def populate(guard):
    acme, globex = {"tenant": "acme"}, {"tenant": "globex"}
    burning = guard.start("migrate-billing", Policy(max_cost=25, tools={"sleep": ToolRule(poll=True)}), acme)
    play(burning, [fresh() for _ in range(40)], 91_000, 0.46)
    play(burning, [ToolResult("run_tests", {}, "1 failed", "non_zero_exit")] * 2, 60_000, 0.3, lane="tests")
    play(
        guard.start("ticket-4182", labels=acme),
        [read(name, tool="read_file") for name in "ab" * 5],
        12_000,
        0.04,
    )
    play(guard.start("deploy-docs", labels=globex), [failure() for _ in range(3)], 3_000, 0.01)
    play(guard.start("crawl-site", Policy(max_turns=12), globex), [fresh() for _ in range(13)], 20_000, 0.06)
    play(guard.start("triage-77", labels=globex), [fresh() for _ in range(5)], 8_000, 0.02)
    guard.start("summarise-q3", labels=acme).begin().finish(usage=Usage(900, cost=0.003))
    guard.start("approve-refund", labels=acme).pause()
    guard.start("nightly-report", Policy(max_wall_time=0.001))
