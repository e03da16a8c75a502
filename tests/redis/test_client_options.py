"""`Guard(client)` reaches the servers in the way that the client does."""

from contextlib import ExitStack

import pytest
import redis

from guard import GuardUnavailable
from tests.redis.test_replicas import UNCONFIRMED
from tests.support.deployments import SERVICE, Member, frozen
from tests.support.proxy import Proxy

IDS = [f"run-{number}" for number in range(12)]


def sentinel(library, deployment, **options):
    return library.Sentinel([("127.0.0.1", deployment.sentinels[0].port)], **options)


def test_address_remap_is_applied_once_and_only_to_what_the_cluster_announces(deploy, library, connect, name):
    cluster = deploy("cluster")
    with ExitStack() as stack:
        proxies = {node.port: stack.enter_context(Proxy(node.port)) for node in cluster.primaries}
        host, port = proxies[cluster.primaries[0].port].server_address
        client = library.RedisCluster(
            host=host, port=port, address_remap=lambda address: proxies[address[1]].server_address
        )
        guard = connect(client, prefix=name)
        assert {guard.start(id).stop().outcome for id in IDS} == {"cancelled"}
        assert len(list(guard.runs())) == len(IDS)
        assert all(b"EVALSHA" in b"".join(proxy.sent) for proxy in proxies.values())


def test_force_master_ip_is_followed_and_replicas_still_confirm(deploy, library, connect, name):
    deployment = deploy("sentinel")
    deployment.wait_for_quorum()
    client = sentinel(library, deployment, force_master_ip="localhost").master_for(
        SERVICE, socket_timeout=0.4
    )
    run = connect(client).start(name)
    expected = rf"\(localhost:{deployment.primary.port}\) has a {UNCONFIRMED}"
    with frozen(deployment.replicas[0]), pytest.raises(GuardUnavailable, match=expected):
        run.stop()


def test_a_sentinel_with_too_few_peers_is_not_believed(deploy, library, connect, name):
    manager = sentinel(library, deploy("sentinel"), min_other_sentinels=1)
    with pytest.raises(GuardUnavailable, match="min_other_sentinels=1"):
        connect(manager.master_for(SERVICE, socket_timeout=0.4)).start(name)


def test_a_sentinel_clients_own_connection_class_is_used(deploy, library, connect, name):
    sent = []

    class Recording(library.sentinel.SentinelManagedConnection):
        def send_packed_command(self, command, check_health=True):
            sent.append(command)
            return super().send_packed_command(command, check_health)

    client = sentinel(library, deploy("sentinel")).master_for(SERVICE, connection_class=Recording)
    assert connect(client).start(name).stop().outcome == "cancelled"
    assert "EVALSHA" in str(sent)


@pytest.mark.parametrize("kind", ["server", "sentinel"])
def test_redis_connect_func_logs_in(deploy, kind, face, library, connect, name):
    def log_in(connection):
        connection.password = "hunter2"
        return connection.on_connect()

    async def log_in_async(connection):
        await log_in(connection)

    deployment = deploy(kind, secured=True)
    settings = deployment.primary.settings
    options = settings | {"password": None, "redis_connect_func": log_in if face == "sync" else log_in_async}
    if kind == "server":
        client = library.Redis(host="127.0.0.1", port=deployment.primary.port, **options)
    else:
        client = sentinel(library, deployment, sentinel_kwargs=settings).master_for(SERVICE, **options)
    assert connect(client).start(name).stop().outcome == "cancelled"


@pytest.mark.parametrize("face", ["sync"])  # the asyncio cluster client has no such option
def test_a_clusters_redis_connect_func_runs_after_the_login(deploy, connect, name):
    def introduce(connection):
        connection.send_command("CLIENT", "SETNAME", "introduced")
        connection.read_response()

    cluster = deploy("cluster", secured=True)
    owner = cluster.owner(name)
    with redis.RedisCluster(
        "127.0.0.1", owner.port, redis_connect_func=introduce, **owner.settings
    ) as client:
        connect(client).start(name)
        assert any("name=introduced" in row and "cmd=eval" in row for row in clients(owner))


def test_a_client_that_reads_from_replicas_does_not_make_the_guard_do_so(deploy, library, connect, name):
    owner = deploy("cluster").owner(name)
    strategy = redis.cluster.LoadBalancingStrategy.ROUND_ROBIN
    connect(library.RedisCluster(host="127.0.0.1", port=owner.port, load_balancing_strategy=strategy)).start(
        name
    )
    assert {"flags=N" in row for row in clients(owner) if "cmd=eval" in row} == {True}


def test_a_credential_provider_and_a_name_are_kept_and_the_protocol_is_not(tmp_path, library, connect):
    provider = redis.UsernamePasswordCredentialProvider("default", "hunter2")
    with Member(tmp_path, password="hunter2") as server:
        options = {"credential_provider": provider, "client_name": "mine", "protocol": 3}
        connect(library.Redis(host="127.0.0.1", port=server.port, **options)).start("r")
        assert any("name=mine" in row for row in clients(server))


def clients(server):
    return server.ask("CLIENT", "LIST").splitlines()
