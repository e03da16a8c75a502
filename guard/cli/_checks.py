"""Examine a server for `turnguard doctor`, and advise on what is found."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

import redis

from guard import Guard, GuardError, Policy, ToolResult, Usage, admin
from guard.cli._words import plural

OLDEST_VERSION = (6, 2)
SLOW_MS = 5
RECIPE = "Grant the commands under 'A least-privilege user' in docs/guides/deployment.md."


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "problem"]
    message: str
    remedy: str | None = None


def check_server(server: str, client: redis.Redis) -> Iterator[Finding]:
    try:
        yield _latency(client)
        info = _unless_refused(client.info)
        is_replica = info and info.get("role") == "slave"  # where WAIT is always an error
        verdicts = [] if is_replica else [_verdicts(client, has_info=info is not None)]
    except redis.RedisError as error:
        yield _barrier(server, error)
        return
    if info is None:
        message = "INFO is refused, so the version, persistence, replicas and eviction can't be checked."
        yield Finding("info", "warning", message, "Grant +info, or check them in the provider's console.")
    else:
        yield from (_version(info), _persistence(client, info), _replicas(info), _eviction(info))
    yield from verdicts


def _unless_refused(ask: Callable[[], Any]) -> Any:
    try:
        return ask()
    except redis.ResponseError as error:
        if admin.is_refusal(error):
            return None
        raise


def _barrier(server: str, error: redis.RedisError) -> Finding:
    if admin.lacks_permission(error):
        return Finding("permissions", "problem", f"The server can't be examined: {error}", RECIPE)
    try:
        message = f"Redis ({server}) {admin.transient_cause(error, server)}"
    except GuardError as refusal:
        return refused_login(refusal)
    remedy = "Check the URL and the network, and that the server is running."
    return Finding("reachability", "problem", message, remedy)


def refused_login(error: Exception) -> Finding:
    return Finding(
        "login", "problem", str(error), "Check the URL's user name, password, database and certificates."
    )


def _latency(client: redis.Redis) -> Finding:
    client.time()  # connects; the guard's user needs TIME, and may not have PING
    trips = []
    for _ in range(9):
        began = time.perf_counter()
        client.time()
        trips.append(1000 * (time.perf_counter() - began))
    median = statistics.median(trips)
    message = f"Reachable; a round trip takes {median:.2f} ms."
    if median > SLOW_MS:
        return Finding(
            "latency",
            "warning",
            message,
            "Each turn waits this long. Keep Redis near the workers, and see SLOWLOG GET.",
        )
    return Finding("latency", "ok", message)


def _version(info: dict[str, Any]) -> Finding:
    name = "Valkey" if "valkey_version" in info else "Redis"
    version = str(info.get("valkey_version") or info.get("redis_version", "0"))
    if tuple(map(int, version.split(".")[:2])) < OLDEST_VERSION:
        return Finding(
            "version", "problem", f"{name} {version} is too old.", "Upgrade to Redis 6.2 or later, or Valkey."
        )
    return Finding("version", "ok", f"{name} {version}.")


def _persistence(client: redis.Redis, info: dict[str, Any]) -> Finding:
    if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
        return Finding(
            "persistence", "problem", "The last write to disk failed.", "Free or mend the server's disk."
        )
    if not info.get("aof_enabled"):
        message = "There is no append-only file, so a restart forgets spending and verdicts."
        return Finding("persistence", "warning", message, "Set appendonly yes and appendfsync always.")
    try:
        settings: Any = client.config_get("appendfsync")
        policy = settings["appendfsync"]
    except redis.ResponseError, KeyError:
        return Finding(
            "persistence", "ok", "The append-only file is on; CONFIG is refused, so appendfsync is unknown."
        )
    if policy != "always":
        message = f"With appendfsync {policy}, a power cut loses the last writes."
        return Finding("persistence", "warning", message, "Set appendfsync always, or keep a replica.")
    return Finding("persistence", "ok", "The append-only file is synced on every write.")


def _replicas(info: dict[str, Any]) -> Finding:
    if info.get("role", "master") != "master":
        return Finding(
            "replicas",
            "problem",
            "This server is a replica.",
            "Point the URL at the primary, or use redis+sentinel://.",
        )
    links = [info.get(f"slave{index}", {}) for index in range(info.get("connected_slaves", 0))]
    healthy = sum(link.get("state") == "online" and link.get("lag", 0) <= 2 for link in links)
    if healthy < len(links):
        message = f"{len(links) - healthy} of {plural(len(links), 'replica')} not in step, delaying verdicts."
        return Finding(
            "replicas", "warning", message, "See INFO replication, and mend or remove the replica."
        )
    if not healthy:
        return Finding(
            "replicas",
            "warning",
            "There is no replica, so runs stall while this server is away.",
            "Add one, under Sentinel or in a cluster.",
        )
    return Finding("replicas", "ok", f"{plural(healthy, 'replica')} in step.")


def _verdicts(client: redis.Redis, has_info: bool) -> Finding:
    if _unless_refused(lambda: client.wait(0, 1)) is None:
        message = "WAIT is refused, so no replica confirms a verdict, and a failover can lose one."
        return Finding("verdicts", "warning", message, "Grant +wait, or use a server that has it.")
    if not has_info:
        message = (
            "INFO is refused, so unless Sentinels or a cluster name a replica, a verdict waits only briefly "
            "for one. A failover can lose a verdict while the replica lags."
        )
        return Finding("verdicts", "warning", message, "Grant +info, or use a server that has it.")
    return Finding("verdicts", "ok", "A verdict waits for a replica, if there is one.")


def _eviction(info: dict[str, Any]) -> Finding:
    policy, limit = info.get("maxmemory_policy", "unknown"), info.get("maxmemory")
    if policy == "noeviction":
        if limit and info["used_memory"] > 0.9 * limit:
            message = f"Memory is {info['used_memory'] / limit:.0%} full; at 100% every call is refused."
            return Finding("eviction", "warning", message, "Raise maxmemory, or shorten Policy.ttl.")
        return Finding("eviction", "ok", "maxmemory-policy is noeviction.")
    remedy = "Set maxmemory-policy noeviction, or give the guard a server of its own."
    if not limit:
        return Finding(
            "eviction", "warning", f"maxmemory-policy {policy} could drop runs once maxmemory is set.", remedy
        )
    message = f"maxmemory-policy {policy} can drop live runs; keys evicted: {info.get('evicted_keys', 0):,}."
    return Finding("eviction", "problem", message, remedy)


def check_permissions(guard: Guard, client: redis.Redis) -> Finding:
    """Play a turn of a run that expires in two seconds, and try what a turn does not need."""
    try:
        run = guard.start(f"turnguard-doctor-{uuid4().hex[:8]}", Policy(ttl=2))
        run.begin(reserve=Usage(1)).next([ToolResult("doctor", {}, "")])
        admin.evidence(run)
        admin.keys(run)
        run.snapshot()
        run.events()
        client.publish(admin.channel(guard), "")
    except redis.ResponseError as error:
        return Finding("permissions", "problem", f"Redis refused a command: {error}", RECIPE)
    except (GuardError, redis.RedisError) as error:
        otherwise = "Mend the cause that it names: workers get this error too."
        remedy = RECIPE if admin.lacks_permission(error) else otherwise
        return Finding("permissions", "problem", str(error), remedy)
    return Finding("permissions", "ok", "This user can run a turn and publish.")


def check_ttls(guard: Guard) -> Finding:
    try:
        keys = admin.keys_without_ttl(guard)
        example = next(keys, None)
        count = 1 + sum(1 for _ in keys)
    except GuardError as error:
        return Finding(
            "ttls", "warning", f"The keys could not be read: {error}", "Mend that, and look again."
        )
    if example is None:
        return Finding("ttls", "ok", "Every key under the prefix has a TTL.")
    message = f"{plural(count, 'key')} without a TTL, such as {example}"
    return Finding(
        "ttls",
        "problem",
        message,
        "EXPIRE them; the guard sets one on every write, so something else removed it.",
    )
