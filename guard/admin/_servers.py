"""Make plain clients of a guard's servers."""

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from guard._client.blocking import Guard
from guard._completion import complete
from guard._redis.transport import DEFAULT_TIMEOUT, TimedCall


def primaries(guard: Guard) -> dict[str, redis.Redis]:
    """Return a plain client of each primary, by its address. Close them after use."""
    transport = guard._dispatcher.transport
    timeout, once = transport.socket_timeout or DEFAULT_TIMEOUT, Retry(NoBackoff(), 0)
    return {
        node.name: redis.Redis.from_pool(
            redis.ConnectionPool(node.connection_class, **node.options(timeout, once))
        )
        for node in complete(transport.retrying(TimedCall.primaries))
    }
