"""Mend two faults of kombu 5.7's Redis transport that late acknowledgements run into."""

from typing import Any

import redis
from celery.bootsteps import StartStopStep


class RedisBrokerRepairs(StartStopStep):
    """Patch a worker's consumer each time it connects to a Redis broker. Other brokers are left alone."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, parent: Any) -> None:
        transport = parent.connection.transport
        if transport.driver_type != "redis":
            return
        channel = parent.task_consumer.channel
        acquire = channel.conn_or_acquire

        # Once the broker is lost, acknowledging or restoring on the old channel raises `AttributeError`,
        # and the worker exits. A connection error is only logged, and the message is delivered again.
        def acquire_unless_lost(client: Any = None) -> Any:
            if transport.client is None:
                raise redis.ConnectionError("this connection to the broker was lost")
            return acquire(client)

        channel.conn_or_acquire = acquire_unless_lost

        # Without an event loop, as under gevent, kombu never gets to restoring a dead worker's messages.
        if not parent.hub:
            self._timer = parent.timer.call_repeatedly(
                channel.unacked_restore_interval, transport.cycle.maybe_restore_messages
            )

    def stop(self, parent: Any) -> None:
        if self._timer:
            self._timer.cancel()
