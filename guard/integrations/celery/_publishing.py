"""Publish a task's messages so that each reaches the broker, or raise."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any

from amqp.exceptions import MessageNacked
from celery import Celery
from celery.utils.quorum_queues import detect_quorum_queues
from celery.utils.time import maybe_make_aware
from kombu import pools
from kombu.exceptions import OperationalError

CONFIRM_SECONDS = 30


def publish(app: Celery, send: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Call `send` with Celery's `options`, and with what this broker needs besides."""
    if app.producer_pool.connections.connection.transport.driver_type != "amqp":
        return _send(send, options)
    when = options.get("countdown") or options.get("eta")
    if when and detect_quorum_queues(app, "amqp")[0]:
        # RabbitMQ then does the waiting. Celery rounds down to whole seconds, and raises for none.
        options = {**options, "countdown": math.ceil(seconds_until(app, when)), "eta": None}
    # Unconfirmed, a publish succeeds once it is in the socket's buffer. Other tasks keep the app's setting.
    confirming = app.connection_for_write(transport_options={"confirm_publish": True})
    with pools.producers[confirming].acquire(True, app.conf.broker_pool_acquire_timeout) as producer:
        return _send(send, {"producer": producer, "confirm_timeout": CONFIRM_SECONDS, **options})


def seconds_until(app: Celery, when: Any) -> float:
    """Return the wait that a countdown or an ETA stands for."""
    if isinstance(when, str):
        when = datetime.fromisoformat(when)
    if isinstance(when, datetime):
        when = maybe_make_aware(when, app.timezone).timestamp() - app.now().timestamp()
    return max(0, float(when or 0))


def _send(send: Callable[..., Any], options: dict[str, Any]) -> Any:
    try:
        return send(**options)
    except OperationalError as error:
        if isinstance(error.__cause__, MessageNacked):  # which has no text
            raise OperationalError("the broker refused the message; its queue may be full") from error
        raise
