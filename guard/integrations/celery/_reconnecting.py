"""Mend a fault of kombu 5.7 that can fail any publish, such as one in a task's body.

If it has to reconnect to declare a queue, it goes on with the channel that it has lost, and raises
`AttributeError`. Nothing has been sent by then.
"""

from functools import cache
from typing import Any

from kombu import Producer


@cache
def mend_reconnecting() -> None:
    """Have each publish of this process that is allowed to reconnect go on with the new channel."""
    producers: Any = Producer
    publish = producers._publish

    def publish_on_new_channel(producer: Any, *arguments: Any, **options: Any) -> Any:
        connection = producer.connection
        transport = connection and connection.transport
        try:
            return publish(producer, *arguments, **options)
        except AttributeError:
            if not connection or connection.transport is transport:  # it has not reconnected
                raise
            producer.revive(connection.default_channel)
            return publish(producer, *arguments, **options)

    producers._publish = publish_on_new_channel
