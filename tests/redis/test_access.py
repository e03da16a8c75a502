import re

import pytest

from guard import BudgetSpent, GuardError, Policy, SharedBudget, ToolResult, Usage
from tests.support.docs import ROOT, blocks
from tests.support.servers import dump, keys_without_ttl, wait_until
from tests.support.turns import failure, fresh

[RECIPE] = map(str.split, blocks(ROOT / "docs/guides/deployment.md", "redis"))


def as_user(deployment, *changes):
    """The URL of the documented user."""
    for server in deployment.servers:
        if server not in getattr(deployment, "sentinels", ()):
            server.ask(*RECIPE, *changes)
    return deployment.url.replace("//", "//turnguard:PASSWORD@")


def refused(match, call, *args):
    with pytest.raises(GuardError, match=match) as caught:
        call(*args)
    assert type(caught.value) is GuardError  # which is raised without a second try
    return str(caught.value)


def test_the_documented_user_can_make_every_call(deploy, kind, connect, name):
    deployment = deploy(kind)
    guard = connect(as_user(deployment) + ("" if kind == "cluster" else "/1"))
    run = guard.start(name, Policy(ledger_size=2), {"test": name})
    turn = run.begin(1, lease=5, reserve=Usage(10))
    run.begin(lane="other", reserve=Usage(10)).release()
    turn.charge(Usage(1))
    turn.renew()
    turn.end([fresh(), fresh(), fresh(), failure()], checkpoint="saved")
    run.charge(Usage())
    run.hand_off(1)
    run.pause()
    run.resume()
    guard.start(f"{name}-late", Policy(max_wall_time=0.001))
    wait_until(lambda: f"{name}-late" in guard.sweep(), "a sweep")
    run.steer()
    run.extend(max_turns=1000)
    assert run.begin().next([fresh()]).finish() == run.stop()
    assert run.events()[-1].kind == "terminated"
    assert [snapshot.tokens for snapshot in guard.runs({"test": name})] == [1]


def test_the_documented_user_can_share_budgets(deploy, kind, connect, name):
    guard = connect(as_user(deploy(kind)))
    policy = Policy(
        shared=[
            SharedBudget("tenant", period, max_tokens=10, name=name + period) for period in ("day", "total")
        ]
    )
    run, total = guard.start(name, policy, {"tenant": "acme"}), guard.budget(name + "total", "acme")
    run.begin(lane="lapsing", lease=0.001, reserve=Usage(1))
    turn = run.begin(lease=5, reserve=Usage(5))
    turn.charge(Usage(1))
    turn.renew()
    with pytest.raises(BudgetSpent):
        turn.next([fresh()], usage=Usage(9))
    for budget in (total, guard.budget(name + "day", "acme")):
        budget.set(max_tokens=20)
    run.begin().finish(usage=Usage(1))
    total.unset()
    budget.history()
    assert [counter.tokens for counter in guard.budgets(total.name)] == [total.status().tokens] == [11]


def test_the_documented_user_is_kept_to_the_prefix(deploy, connect):
    deployment = deploy("server")
    refused("lacks a permission", connect(as_user(deployment), prefix="other").start, "r")
    with deployment.primary.client(username="turnguard", password="PASSWORD") as client:
        assert client.eval("return redis.call('PUBLISH', 'guard:events', '')", 0) == 0


def test_the_recipe_has_every_command_of_the_scripts():
    scripts = "".join(path.read_text() for path in (ROOT / "lua").rglob("*.lua"))
    commands = set(re.findall(r"(?:call\(|stage\(|\{)\s*'([A-Z]+)'", scripts))
    assert {"HMGET", "HSET", "ZADD"} < commands
    assert {f"+{command.lower()}" for command in commands} <= set(RECIPE)


@pytest.mark.parametrize("command", ["hset", "hdel", "del", "pexpire", "rpush", "zadd", "zrem", "time"])
def test_a_missing_permission_leaves_nothing_behind(deploy, connect, command):
    deployment = deploy("server")
    guard = connect(as_user(deployment, f"-{command}") + "/2")
    refused("lacks a permission", guard.start, "r")
    assert deployment.primary.client(db=2).keys() == []


@pytest.mark.parametrize("command", ["hset", "hdel", "hget", "pexpire", "rpush", "zadd", "zrem"])
def test_a_worker_that_lacks_a_permission_writes_nothing(deploy, connect, name, command):
    deployment = deploy("server")
    run = connect(deployment.url).start(name, Policy(max_tokens=10, ledger_size=1))
    token = run.begin().end([fresh()]) or run.begin(reserve=Usage(10)).token
    turn = connect(as_user(deployment, f"-{command}")).turn(token)
    with deployment.primary.client(decode_responses=True) as client:
        before = dump(client)
        # It earns a warning and moves a hold.
        refused("lacks a permission", turn.charge, Usage(9))
        assert dump(client) == before
    as_user(deployment)
    turn.next([fresh()])
    assert run.snapshot().tokens == 9


@pytest.mark.parametrize("login", [":wrong-word@", "nobody:wrong-word@", ""])
def test_wrong_credentials(deploy, kind, connect, login):
    guard = connect(deploy(kind, secured=True).url.replace(":hunter2@", login))
    assert "wrong-word" not in refused("refused the user name or password", guard.start, "r")


def test_an_untrusted_certificate(deploy, kind, connect):
    url = deploy(kind, secured=True).url.partition("?")[0]
    refused("certificate that is not trusted", connect(url).start, "r")


@pytest.mark.parametrize("part", ["state", "ledger", "turns", "events", "holds"])
def test_a_key_of_another_type_is_left_alone(server, connect, part):
    key = f"guard:{{r}}:{part}"
    with server.client(decode_responses=True) as client:
        client.set(key, "a stranger's")
        refused("another type", connect(server.url).start, "r")
        assert (dump(client), keys_without_ttl(client)) == ({key: "a stranger's"}, [key])
        client.delete(key)


@pytest.mark.parametrize("part", ["state", "ledger", "turns", "events"])
def test_a_key_that_changes_its_type_mid_run_stops_the_call_before_any_write(server, connect, part):
    turn = connect(server.url).start("r", Policy(max_tokens=10)).begin()
    with server.client(decode_responses=True) as client:
        client.set(f"guard:{{r}}:{part}", "a stranger's", ex=60)
        before = dump(client)
        # Its usage earns a warning, so the call needs the event log too.
        refused("another type", lambda: turn.next([ToolResult("read", {}, "")], usage=Usage(9)))
        assert dump(client) == before
