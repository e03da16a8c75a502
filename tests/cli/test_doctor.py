import json

import pytest

from guard import Guard
from tests.cli.scene import populate
from tests.support.deployments import Cluster, Replicated, Sentinels
from tests.support.servers import RedisServer, free_port


def faults(findings):
    assert all(bool(finding["remedy"]) == (finding["level"] != "ok") for finding in findings)
    # A busy machine may be slow.
    return {
        f["check"]: (f["level"], f["message"])
        for f in findings
        if f["level"] != "ok" and f["check"] != "latency"
    }


def test_a_bare_server_gets_warnings(cli):
    found = faults(cli.json("doctor"))
    assert {check: level for check, (level, _) in found.items()} == {
        "persistence": "warning",
        "replicas": "warning",
    }


def test_a_managed_server_that_evicts_and_refuses_config(tmp_path, cli):
    options = (
        "--rename-command",
        "CONFIG",
        "",
        "--appendonly",
        "yes",
        "--maxmemory",
        "99mb",
        "--maxmemory-policy",
        "volatile-lru",
    )
    with RedisServer(tmp_path, *options) as server, server.client() as client:
        client.hset("guard:{old}:ledger", "a", "b")
        client.set("not ours", "")
        found = faults(cli.json("doctor", url=server.url, code=1))
    assert found.keys() == {"eviction", "ttls", "replicas"}
    assert found["eviction"] == (
        "problem",
        "maxmemory-policy volatile-lru can drop live runs; keys evicted: 0.",
    )
    assert found["ttls"] == ("problem", "1 key without a TTL, such as guard:{old}:ledger")


@pytest.mark.parametrize("denied", ["-pexpire", "-publish"])
def test_a_missing_permission(server, cli, denied):
    with server.client() as client:
        client.execute_command("ACL", "SETUSER", "few", "reset", "on", ">pw", "~*", "&*", "+@all", denied)
    found = faults(cli.json("doctor", url=server.url.replace("//", "//few:pw@"), code=1))
    assert found["permissions"][0] == "problem"


@pytest.mark.parametrize(
    ("command", "weaker"), [("info", "waits only briefly"), ("wait", "no replica confirms a verdict")]
)
def test_a_server_without_info_or_wait_is_weaker(tmp_path, server, cli, command, weaker):
    with server.client() as client:
        client.execute_command(
            "ACL", "SETUSER", "few", "reset", "on", ">pw", "~*", "&*", "+@all", f"-{command}"
        )
    with RedisServer(tmp_path, "--rename-command", command, "") as managed:
        for url in (managed.url, server.url.replace("//", "//few:pw@")):
            found = faults(cli.json("doctor", url=url))
            assert weaker in found["verdicts"][1]
            assert ("info" in found) == (command == "info")


def test_a_server_without_auth_does_not_get_the_password_printed(tmp_path, cli):
    with RedisServer(tmp_path, "--rename-command", "AUTH", "") as server:
        assert "hunter2" not in cli("doctor", url=server.url.replace("//", "//:hunter2@"), code=5).output


def test_a_dead_server(cli):
    assert faults(cli.json("doctor", url=f"redis://127.0.0.1:{free_port()}", code=4)).keys() == {
        "reachability"
    }


def test_a_replica_is_no_place_for_the_guard(tmp_path, cli):
    with Replicated(tmp_path) as pair:
        assert "replicas" not in faults(cli.json("doctor", url=pair.url))
        assert faults(cli.json("doctor", url=pair.replicas[0].url, code=1))["replicas"][0] == "problem"


@pytest.mark.parametrize(("kind", "servers"), [(Sentinels, 1), (Cluster, 3)])
def test_the_commands_work_on_sentinel_and_cluster(tmp_path, cli, follow, kind, servers):
    with kind(tmp_path, password="hunter2") as deployment, Guard.from_url(deployment.url) as guard:
        url = deployment.url
        populate(guard)
        watcher = follow("watch", "--json", "--url", url)
        assert "watching" in watcher.line()
        assert (len(cli.json("list", url=url)), len(cli.json("top", url=url))) == (8, 4)
        assert "x5" in cli("show", "ticket-4182", url=url).stdout
        cli("stop", "--label", "tenant=acme", "--yes", url=url)
        assert {json.loads(watcher.line())["run_id"] for _ in range(2)} == {
            "approve-refund",
            "migrate-billing",
        }
        findings = cli.json("doctor", url=url)
        assert len({finding["server"] for finding in findings} - {None}) == servers
        assert "hunter2" not in json.dumps(findings)
        [refused] = cli.json("doctor", url=url.replace("hunter2", "wrong"), code=5)
        assert refused["check"] == "login"
