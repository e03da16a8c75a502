"""Build a topology from a URL, or from the settings of a redis-py client."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

import redis
import redis.asyncio
import redis.asyncio.connection
import redis.asyncio.sentinel
import redis.connection
import redis.sentinel
lazy import fakeredis  # slow to import, and of no use with a server

from guard._redis.connections import Node
from guard._redis.memory import Memory
from guard._redis.topology import Address, Cluster, Sentinels, Topology
from guard.limits import has_password

SCHEMES = "redis://, rediss://, unix://, redis+cluster://, redis+sentinel:// or memory://"

# Settings that belong to a client's own pool, or to resending, which the guard does itself.
_NOT_OURS = ("maint", "orig_", "oss_", "retry", "connection_pool", "max_connections", "timeout")
_FIXED = {"protocol": 2, "decode_responses": False, "health_check_interval": 0}


def from_url(url: str, *, is_async: bool) -> Topology:
    """Return the topology that `url` describes, without connecting to it."""
    if not isinstance(url, str):
        raise TypeError(f"url must be a str, not {type(url).__name__}")
    scheme, _, rest = url.strip().partition("://")
    transport, _, kind = scheme.lower().partition("+")
    if transport == "memory" and not kind:
        return Memory(_memory(is_async))
    is_over_tcp = transport in ("redis", "rediss") and kind in ("", "cluster", "sentinel")
    if not (is_over_tcp or (transport, kind) == ("unix", "")):
        raise ValueError(f"url must start with {SCHEMES}")
    try:
        parts = urlsplit(f"{transport}://{rest}")
        if (parts.netloc or transport != "unix") and rest.count("@") > parts.netloc.count("@"):
            raise ValueError("part of the password would be taken for the address")
        if not kind:
            return Topology(_node(*_parse(f"{transport}://{rest}", is_async)))
        return _cluster(parts, is_async) if kind == "cluster" else _sentinels(parts, is_async)
    except ValueError, TypeError, redis.RedisError:
        # The parser's own message can quote the password.
        raise ValueError(
            f"url is not a valid {scheme}:// URL: check its host, port, path and options, "
            "and percent-encode any of / ? # @ in a password"
        ) from None


def _parse(url: str, is_async: bool) -> tuple[Any, dict[str, Any]]:
    module: Any = redis.asyncio.connection if is_async else redis.connection
    settings = dict(module.parse_url(url))
    connection_class = settings.pop("connection_class", module.Connection)
    connection_class(**_ours(settings))  # refuses an unknown option, and does no I/O
    return connection_class, settings


def _parse_many(
    parts: SplitResult, path: str, query: str, is_async: bool
) -> tuple[list[Address], Any, dict[str, Any]]:
    credentials, at, hosts = parts.netloc.rpartition("@")
    default_port = 26379 if parts.path != path else 6379  # only a Sentinel URL has a service in its path
    split = [urlsplit(f"//{host}") for host in _checked_name(hosts).split(",")]
    addresses = [(host.hostname or "localhost", host.port or default_port) for host in split]
    return addresses, *_parse(f"{parts.scheme}://{credentials}{at}host{path}?{query}", is_async)


def _cluster(parts: SplitResult, is_async: bool) -> Topology:
    seeds, connection_class, settings = _parse_many(parts, parts.path, parts.query, is_async)
    return Cluster(seeds, _node_maker(connection_class, settings))


def _sentinels(parts: SplitResult, is_async: bool) -> Topology:
    service, _, database = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("no service name")
    options = dict(parse_qsl(parts.query))
    login = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    addresses, connection_class, settings = _parse_many(parts, f"/{database}", urlencode(options), is_async)
    sentinel = _node_maker(connection_class, {**settings, **login, "db": 0})
    return Sentinels(
        _checked_name(unquote(service)),
        list(map(sentinel, addresses)),
        _node_maker(connection_class, settings),
    )


def _memory(is_async: bool) -> Node:
    client = fakeredis.FakeAsyncRedis if is_async else fakeredis.FakeRedis
    pool = client(server=fakeredis.FakeServer()).connection_pool
    return Node("memory://", pool.connection_class, _ours(pool.connection_kwargs))


def from_client(client: Any, *, is_async: bool) -> tuple[Topology, float | None]:
    """Return the topology of the client's servers, and the client's socket timeout."""
    module: Any = redis.asyncio if is_async else redis
    if not isinstance(client, module.Redis | module.RedisCluster):
        raise TypeError(
            f"client must be a {module.__name__}.Redis or RedisCluster, not {type(client).__module__}."
            f"{type(client).__name__}; Guard is blocking, AsyncGuard is for asyncio, and both have from_url"
        )
    if isinstance(client, module.RedisCluster):
        return _cluster_of(client, is_async)
    pool = client.connection_pool
    timeout = pool.connection_class(**pool.connection_kwargs).socket_timeout
    if hasattr(pool, "sentinel_manager"):
        return _sentinels_of(pool, module), timeout
    return Topology(_node(pool.connection_class, pool.connection_kwargs)), timeout


def _sentinels_of(pool: Any, module: Any) -> Topology:
    manager, settings = pool.sentinel_manager, pool.connection_kwargs
    pools = [sentinel.connection_pool for sentinel in manager.sentinels]
    sentinels = [_node(each.connection_class, each.connection_kwargs) for each in pools]
    unmanaged = {
        module.sentinel.SentinelManagedConnection: module.Connection,
        module.sentinel.SentinelManagedSSLConnection: module.SSLConnection,
    }
    if pool.connection_class in unmanaged:
        make_node = _node_maker(unmanaged[pool.connection_class], settings)
    else:  # the user's own class, which can't be made without its pool
        managed = partial(pool.connection_class, connection_pool=settings["connection_pool"])
        make_node = _node_maker(managed, settings)
    forced_host = manager._force_master_ip  # redis-py has no public way to it
    return Sentinels(
        _checked_name(pool.service_name),
        sentinels,
        make_node,
        remap=lambda address: (forced_host or address[0], address[1]),
        min_peers=manager.min_other_sentinels,
    )


def _cluster_of(client: Any, is_async: bool) -> tuple[Topology, float | None]:
    manager = client.nodes_manager
    nodes = list(manager.startup_nodes.values())
    # An asyncio node has the settings itself; a blocking one has a client that does.
    source = nodes[0] if is_async else client.get_redis_connection(client.get_default_node()).connection_pool
    # The client's own hook may send READONLY, with which a deposed primary would serve stale reads.
    users_hook = None if is_async else client.user_on_connect_func
    settings = source.connection_kwargs | {"redis_connect_func": users_hook and partial(_log_in, users_hook)}
    seeds = [(node.host, node.port) for node in nodes]
    cluster = Cluster(seeds, _node_maker(source.connection_class, settings), manager.address_remap)
    return cluster, source.connection_class(**source.connection_kwargs).socket_timeout


def _log_in(users_hook: Callable[[Any], object], connection: Any) -> None:
    """Run a cluster client's `redis_connect_func` as that client does: after the usual handshake."""
    connection.on_connect()
    users_hook(connection)


def _node_maker(connection_class: Any, settings: Mapping[str, Any]) -> Callable[[Address], Node]:
    return lambda address: _node(connection_class, {**settings, "host": address[0], "port": address[1]})


def _node(connection_class: Any, settings: Mapping[str, Any]) -> Node:
    name = settings.get("path") or f"{settings.get('host', 'localhost')}:{settings.get('port', 6379)}"
    return Node(_checked_name(str(name)), connection_class, _ours(settings))


def _checked_name(name: str) -> str:
    """Return a host, a path or a service's name, which errors will quote."""
    if has_password(name) or "@" in name.partition(":")[2]:  # user:secret@host, with no scheme
        raise ValueError("a host, path or service name holds a URL's password; give a URL to from_url")
    return name


def _ours(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the connection settings that the guard keeps, with those that it fixes."""
    return {name: value for name, value in settings.items() if not name.startswith(_NOT_OURS)} | _FIXED
