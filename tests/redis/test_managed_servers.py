"""Servers that lack INFO or WAIT, as managed ones do, or keep them from the guard's user."""

import pytest

from guard import GuardUnavailable
from tests.redis.test_replicas import UNCONFIRMED
from tests.support.deployments import Member, frozen
from tests.support.proxy import Proxy
from tests.support.servers import wait_until


def without(deployment, *commands):
    """The URL of a user who may run all but these commands."""
    denials = [f"-{command}" for command in commands]
    for server in deployment.servers:
        if server not in getattr(deployment, "sentinels", ()):
            server.ask("ACL", "SETUSER", "managed", "reset", "on", ">pw", "~*", "&*", "+@all", *denials)
    return deployment.url.replace("//", "//managed:pw@")


@pytest.mark.parametrize("denied", ["info", "wait", "info wait"])
def test_a_run_is_played_by_a_user_without_them(deploy, kind, connect, name, denied):
    heard = []
    run = connect(without(deploy(kind), *denied.split()), on_event=heard.append).start(name)
    assert run.begin().finish().outcome == run.snapshot().verdict.outcome == "completed"
    assert [event.kind for event in heard] == ["started", "terminated"]


@pytest.mark.parametrize("missing", ["INFO", "WAIT"])
def test_a_run_is_played_on_a_server_without_them(tmp_path, connect, missing):
    with Member(tmp_path, "--rename-command", missing, "") as primary:
        with Member(tmp_path / "replica", "--replicaof", "127.0.0.1", primary.port) as replica:
            run = connect(primary.url).start("r")
            wait_until(lambda: replica.ask("EXISTS", "guard:{r}:state"), "the run to be replicated")
            assert run.begin().finish().outcome == "completed"
        assert primary.ask("HEXISTS", "guard:{r}:state", "verdict_unconfirmed") == 0


def test_a_verdict_still_waits_where_only_scripts_lack_info(deploy, connect, name):
    deployment = deploy("server")
    deployment.primary.ask("SCRIPT", "FLUSH")
    # Redis refuses SAVE in a script with the words that Redis Cloud has for INFO.
    with Proxy(deployment.primary.port, rewrite=lambda data: data.replace(b"'INFO'", b"'SAVE'")) as proxy:
        run = connect(proxy.url, timeout=0.8).start(name)
        with frozen(deployment.replicas[0]), pytest.raises(GuardUnavailable, match=UNCONFIRMED) as caught:
            run.stop()
        assert caught.value.retry().outcome == "cancelled"
        assert b"'INFO'" in b"".join(proxy.sent)


def test_without_info_a_verdict_still_waits_for_the_replicas_that_sentinels_name(deploy, connect, name):
    deployment = deploy("sentinel")
    deployment.wait_for_quorum()
    run = connect(without(deployment, "info"), timeout=0.4).start(name)
    with frozen(deployment.replicas[0]), pytest.raises(GuardUnavailable, match=UNCONFIRMED):
        run.stop()


def test_without_info_a_verdict_waits_briefly_for_a_replica_that_may_be_there(deploy, connect, name):
    deployment = deploy("server")
    with Proxy(deployment.primary.port) as proxy:
        url = without(deployment, "info").replace(str(deployment.primary.port), proxy.url.rpartition(":")[2])
        with frozen(deployment.replicas[0]):
            assert connect(url).start(name).stop().outcome == "cancelled"
    assert b"WAIT\r\n$1\r\n1\r\n$3\r\n100\r\n" in b"".join(proxy.sent)


def test_a_store_in_memory_confirms_nothing(connect, monkeypatch):
    monkeypatch.delattr("guard._client.delivery.dispatcher.confirm_verdict")
    assert connect("memory://").start("r").stop().outcome == "cancelled"
