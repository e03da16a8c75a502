"""Plain clients of a guard's servers."""

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from guard._completion import complete
from guard._redis.server import DEFAULT_TIMEOUT, Trip
from guard._sync import Guard


def primaries(guard: Guard) -> dict[str, redis.Redis]:
    """A plain client of each primary, by its address. Close them after use."""
    server = guard._link.server
    timeout, once = server.usual_wait or DEFAULT_TIMEOUT, Retry(NoBackoff(), 0)
    return {
        node.name: redis.Redis.from_pool(
            redis.ConnectionPool(node.connection_class, **node.options(timeout, once))
        )
        for node in complete(server.persist(Trip.primaries))
    }
