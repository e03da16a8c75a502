"""docs/reference/keys.md, held against what the scripts write."""

import json
import re
import shutil
import subprocess
from itertools import pairwise

import pytest

from guard import BudgetSpent, Guard, LaneStopped, Policy, SharedBudget, ToolResult, ToolRule, Usage, queues
from tests.support.deployments import Replicated
from tests.support.docs import ROOT, blocks
from tests.support.servers import dump
from tests.support.turns import failure, fresh, play, read, stopped

PAGE = ROOT / "docs/reference/keys.md"


def documented(heading):
    """The names in the first column of the tables with this heading."""
    tables = re.findall(rf"^\| {heading} \|.*?\n\n", PAGE.read_text(encoding="utf-8") + "\n", re.M | re.S)
    return {
        name for row in "".join(tables).splitlines() for name in re.findall(r"`(.*?)`", row[1:].split("|")[0])
    }


def write_everything(guard, look):
    run = guard.start("r", Policy(max_turns=7), {"a": "b"})
    sub = run.begin(1, lane="sub", lease=30, reserve=Usage(5), tools={"t": ToolRule()})
    run.charge(Usage(cache_read_tokens=1, estimated=True), "key")
    look(run.pause())
    sub.end([fresh()], checkpoint="c")
    look(run.hand_off(1, lane="sub"))
    turn = run.begin()
    turn.charge(context_recoveries=1)
    turn.end([failure(name="x", result="y"), read()], checkpoint="c")
    run.begin(lane="sub").next([fresh()]).finish()
    look(run.begin().end([read()]))
    for _ in range(2):
        look(run.begin(lane="failing").end([failure(name="x", result="y")]))
    run.extend(max_turns=8)
    run.begin(lane="failing")
    look(stopped(run.begin))
    look(guard.start("cancelled").stop("a note"))
    driven = guard.start("driven", Policy(on_lane_stuck="stop_lane", max_tokens=10), continues="cancelled")
    queues.register(driven, "main", "agent", "arguments", 60)
    driven.begin().next(usage=Usage(4)).pause(usage=Usage(1))
    driven.resume()
    with pytest.raises(LaneStopped):
        play(driven, [failure()] * 3, "sub")
    look(driven)
    noisy = guard.start("noisy", Policy(preview=9))
    noisy.begin(lane="sub").finish(text="Hello.")
    for name in "ab":
        noisy.begin().end([ToolResult("write", name, "done in 1s " * 3 + "." * 200, seconds=10)])
    look(noisy)
    stopped(play, noisy, [failure()] * 3)
    look(noisy)
    sharing = guard.start("sharing", Policy(shared=[SharedBudget(max_tokens=1)]))
    with pytest.raises(BudgetSpent):
        sharing.begin(reserve=Usage(2))
    look(sharing)
    look(guard.start("metered", Policy(shared=[SharedBudget(name="meter")])).begin().end(usage=Usage(1)))
    look(guard.start("shadow", Policy(max_turns=1, shadow=True)).begin().next())


def test_each_field_is_documented_and_each_documented_field_is_written(tmp_path):
    state, lanes, notes, keys = set(), set(), set(), set()

    def look(_):
        for key, content in dump(client).items():
            if not key.startswith("guard:{"):
                continue
            part = key.rpartition(":")[2]
            keys.add(f"`{part}` ({client.type(key).replace('zset', 'sorted set')})")
            if part == "state":
                state.update(re.sub(":.*", ":NAME", field).removeprefix("shadow_") for field in content)
                lanes.update(
                    *(json.loads(value) for field, value in content.items() if field.startswith("lane:"))
                )
            elif part == "turns":
                for value in (content[field] for field in content if ":" in field):
                    record = re.fullmatch(r"\d+ \d+(?:\|\w+(?: \d+){0,7})+(?: (\{.*))?", value)
                    notes.update(json.loads(record[1] or "{}"))
            elif part == "ledger":
                shapes = {"order": 3, "failed": 1}
                assert all(
                    len(value.split()) == shapes.get(re.split("[:-]", field.replace("gist-", ""))[1], 7)
                    for field, value in content.items()
                )

    with (
        Replicated(tmp_path) as pair,
        Guard.from_url(pair.url) as guard,
        pair.primary.client(decode_responses=True) as client,
    ):
        write_everything(guard, look)

    # The mark lasts only until the replica answers; the tests of replicas see it. Only clusters owe.
    assert state | {"verdict_unconfirmed", "owed", "owed_entries"} == {
        name.removeprefix("shadow_") for name in documented(r"field \| meaning")
    } - {"verdict_..."}
    assert lanes | {"spent_before"} == documented("name")
    assert notes == documented("note")
    assert keys == set(re.findall(r"^## (`.*)", PAGE.read_text(encoding="utf-8"), re.M))


@pytest.mark.skipif(not shutil.which("redis-cli"), reason="redis-cli is not installed")
def test_the_recipes_work(server):
    with Guard.from_url(server.url) as guard:
        run = guard.start("ticket-42", labels={"tenant": "acme"})
        turn = run.begin().next([read()] * 3, usage=Usage(1234))
        daily = Policy(shared=[SharedBudget("tenant", max_cost=2)])
        with pytest.raises(BudgetSpent):
            guard.start("other", daily, {"tenant": "globex"}).begin().next(usage=Usage(1, cost=3))
        guard.budget("tenant/day", "acme").set(max_runs=7)

        def cook(recipe):
            script = recipe.replace("redis-cli", f"redis-cli -p {server.port}")
            return subprocess.check_output(["bash", "-eo", "pipefail", "-c", script], text=True, timeout=30)

        found, why, spenders, tenant, repeats, timeline, halt, *shared = map(cook, blocks(PAGE, "sh"))
        assert sorted(found.split()) == ["guard:{other}:state", "guard:{ticket-42}:state"]
        assert "1234" in why.split()
        assert spenders.split()[:2] == ["1234", "guard:{ticket-42}:state"]
        assert tenant.split() == ["guard:{ticket-42}:state"]
        assert repeats.split() == ["3", "read", "-"]
        assert [json.loads(line)["kind"] for line in timeline.splitlines()] == ["started", "advice"]
        assert halt.strip() == "1"
        assert stopped(turn.next).reason == "wall_time"
        dearest, counter, waiting = map(str.split, shared)
        assert re.match(r"3000000000 guard:budget:{guard}:tenant/day:globex:\d+ ", " ".join(dearest))
        assert {("value", "acme"), ("override", '{"runs":"7"}')} < set(pairwise(counter))
        assert [waiting[0], *map(json.loads, waiting[1:])] == ["guard:{other}:state", {"main": "tenant/day"}]
