import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from guard import Guard, GuardError, GuardUnavailable, Policy, Usage
from tests.support.deployments import SERVICE, Cluster, Sentinels, frozen
from tests.support.servers import free_port
from tests.support.turns import fresh

IDS = [f"run-{number}" for number in range(12)]


@pytest.mark.parametrize("secured", [False, True], ids=["open", "tls-and-password"])
@pytest.mark.parametrize("by", ["url", "client"])
def test_runs_are_played_and_listed(deploy, kind, secured, by, library, connect, name):
    deployment = deploy(kind, secured)
    guard = connect(deployment.url if by == "url" else deployment.client(library), prefix=name)
    for id in IDS:
        assert guard.start(id).begin().next([fresh()], usage=Usage(5)).finish().outcome == "completed"
    assert sorted((run.id, run.turns, run.tokens) for run in guard.runs()) == [
        (id, 2, 5) for id in sorted(IDS)
    ]


def test_runs_spread_over_all_shards(deploy, connect, face):
    cluster = deploy("cluster")
    guard = connect(f"redis+cluster://127.0.0.1:{cluster.primaries[1].port}", prefix=f"spread-{face}")
    for id in IDS:
        guard.start(id)
    assert all(node.ask("KEYS", f"spread-{face}:*:state") for node in cluster.primaries)


def test_sweeps_at_once_end_each_late_run_of_every_shard_once(deploy, connect, name):
    def sweep(_):
        with Guard.from_url(cluster.url, name) as sweeper:
            return sweeper.sweep()

    cluster = deploy("cluster")
    guard = connect(cluster.url, prefix=name)
    late, live = [guard.start(id, Policy(max_wall_time=0.001)) for id in IDS], guard.start("live")
    assert {cluster.owner(id) for id in IDS} == set(cluster.primaries)
    time.sleep(0.01)
    with ThreadPoolExecutor(3) as threads:
        sweeps = threads.map(sweep, range(3))
        swept = guard.sweep() + [id for ids in sweeps for id in ids]
    assert sorted(swept) == sorted(IDS)
    assert {run.snapshot().verdict.reason for run in late} == {"wall_time"}
    assert (guard.sweep(), live.snapshot().verdict) == ([], None)


def test_an_unrelated_shard_may_be_frozen_or_down(tmp_path, connect):
    with Cluster(tmp_path) as cluster:
        lost = cluster.primaries[0]  # the first that a guard asks, too
        kept = [id for id in IDS if cluster.owner(id) is not lost]
        with frozen(lost):
            assert connect(cluster.url).start(kept[0]).begin().number == 1
        lost.kill()
        guard = connect(cluster.url, timeout=0.5)
        with pytest.raises(GuardUnavailable, match=str(lost.port)):
            guard.start(next(id for id in IDS if id not in kept))
        assert {guard.start(id).begin().finish().outcome for id in kept} == {"completed"}
        with pytest.raises(GuardUnavailable):
            list(guard.runs())


def test_turns_go_on_without_sentinels(tmp_path, connect):
    with Sentinels(tmp_path) as deployment:
        url = deployment.url.replace("//", f"//127.0.0.1:{free_port()},")
        run = connect(url).start("r")
        deployment.sentinels[0].kill()
        deployment.primary.ask("CLIENT", "KILL", "TYPE", "normal")
        assert run.begin().number == 1


def test_an_unknown_service_is_named(deploy, connect):
    with pytest.raises(GuardUnavailable, match="knows no primary for the Sentinel service 'other'"):
        connect(deploy("sentinel").url.replace(SERVICE, "other"), timeout=0.5).start("r")


def test_the_wrong_kind_of_url_says_which_is_right(deploy, connect):
    cluster = deploy("cluster")
    with pytest.raises(GuardError, match=r"use a redis\+cluster://"):
        connect(next(node for node in cluster.primaries if node is not cluster.owner("r")).url).start("r")
    with pytest.raises(GuardError, match="use a redis:// URL"):
        connect(deploy("server").url.replace("redis", "redis+cluster")).start("r")
