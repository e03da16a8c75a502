"""Records what this checkout stores for runs in each state: `python -m tests.store.formats.record FILE`.

Run it once for each released format. The files that it has written are never changed.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from guard import Guard, Policy, RunStopped, ToolResult, ToolRule, Usage
from tests.support.servers import RedisServer, dump

READ = ToolResult("read", {"path": "a.py"}, "the text of a.py")
ROWS = ToolResult("query", '{"table": "orders"}', {"rows": [{"id": 1, "total": 9.5}], "took": 3})
DENIED = ToolResult("write", {"path": "/etc/hosts"}, "not allowed", "policy_denied")


def play_runs(guard):
    policy = Policy(max_cost=5, ledger_size=3, tools={"query": ToolRule(ignore_result=["took"])})
    turn = guard.start("live", policy, {"tenant": "acme"}).begin()
    turn = turn.next([READ, ROWS], usage=Usage(100, 20, 1000, cost=0.25), checkpoint="live/1")
    turn = turn.next([DENIED], usage=Usage(200, cost=0.5))
    turn.charge(Usage(30, cost=0.125), retries=1)
    guard.run("live").begin(lane="research").end([READ])

    turn = guard.start("warned", Policy(max_tokens=1000)).begin()
    for _ in range(4):
        turn = turn.next([READ], usage=Usage(200))
    turn.end([READ])

    run = guard.start("paused")
    run.begin().end([READ], checkpoint="paused/1")
    run.pause()

    run = guard.start("leased")
    run.begin(1, lease=600).end([READ])
    run.hand_off(1)
    run.begin(2, lease=600)

    guard.start("holding", Policy(max_tokens=1000)).begin(reserve=Usage(700)).charge(Usage(100))

    guard.start("shadow", Policy(max_turns=2, shadow=True)).begin().next([READ]).next([READ])

    turn = guard.start("ended").begin()
    with suppress(RunStopped):
        while True:
            turn = turn.next([DENIED], usage=Usage(10))


def record(path):
    with (
        TemporaryDirectory() as directory,
        RedisServer(Path(directory)) as server,
        server.client(decode_responses=True) as client,
        Guard.from_url(server.url, worker="recorder") as guard,
    ):
        play_runs(guard)
        runs = {
            snapshot.id: {
                "snapshot": snapshot.model_dump(mode="json"),
                "events": [event.model_dump(mode="json") for event in guard.run(snapshot.id).events()],
            }
            for snapshot in guard.runs()
        }
        keys = {key: {"type": client.type(key), "content": content} for key, content in dump(client).items()}
    path.write_text(json.dumps({"keys": keys, "runs": runs}, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
