import pytest

from guard import GuardUnavailable, Policy, RunStopped, Usage
from tests.support.deployments import Replicated, Sentinels, frozen
from tests.support.servers import wait_until
from tests.support.turns import fresh, stopped

UNCONFIRMED = "verdict that only . of . replicas have confirmed"


def test_no_caller_is_told_a_verdict_before_a_replica_has_it(deploy, connect, name):
    deployment, heard = deploy("server"), []
    [replica] = deployment.replicas
    guard = connect(deployment.url, prefix=name, timeout=0.8, on_event=heard.append)
    run, other = guard.start("r"), connect(deployment.url, prefix=name, timeout=0.8)
    with frozen(replica):
        turn = run.begin().next([fresh()])  # would fail if it waited
        with pytest.raises(GuardUnavailable, match=UNCONFIRMED) as caught:
            turn.finish()
        joined = other.run("r")
        for call in (joined.begin, joined.stop, joined.snapshot, joined.events, lambda: list(other.runs())):
            with pytest.raises(GuardUnavailable, match=UNCONFIRMED):
                call()
        assert [event.kind for event in heard] == ["started"]
    assert caught.value.retry().outcome == "completed"
    assert replica.ask("HGET", f"{name}:{{r}}:state", "verdict") == "completed"
    assert [event.kind for event in heard] == ["started", "terminated"]
    with frozen(replica):  # once is enough
        assert stopped(joined.begin).outcome == "completed"


@pytest.mark.parametrize("call", ["charge", "end", "next", "finish"])
def test_a_confirmed_stop_is_raised_and_announced_once(deploy, connect, name, call):
    heard = []
    run = connect(deploy("server").url, on_event=heard.append).start(name, Policy(max_tokens=10))
    with pytest.raises(RunStopped):
        getattr(run.begin(), call)(usage=Usage(11))
    assert ([event.kind for event in heard], run.snapshot().tokens) == (["started", "terminated"], 11)


def test_a_primary_whose_replica_is_gone_still_gives_verdicts(tmp_path, connect):
    with Replicated(tmp_path) as deployment:
        deployment.replicas[0].kill()
        assert connect(deployment.url).start("r").stop().outcome == "cancelled"


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_primary_that_is_being_deposed_gives_no_verdict(tmp_path, connect, replicas):
    with Sentinels(tmp_path, replicas) as deployment:
        deployment.wait_for_quorum()
        heard, heir = [], deployment.replicas[0]
        run = connect(deployment.url, timeout=0.8, on_event=heard.append).start("r")
        wait_until(lambda: heir.ask("EXISTS", "guard:{r}:state"), "the run to be replicated")
        heir.ask("REPLICAOF", "NO", "ONE")  # a failover's first step
        with pytest.raises(GuardUnavailable, match=UNCONFIRMED) as caught:
            run.stop()

        winner = connect(heir.url).run("r").fail()
        deployment.sentinels[0].ask("SENTINEL", "REMOVE", "primary")
        deployment.sentinels[0].ask("SENTINEL", "MONITOR", "primary", "127.0.0.1", heir.port, 1)
        assert caught.value.retry() == winner
        assert [event.kind for event in heard] == ["started"]
