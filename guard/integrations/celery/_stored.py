"""Turn a lane's routing and arguments into the text that is stored with its run, and back."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from celery import Celery
from kombu import serialization

ARGUMENT_BYTES = 1_000_000

STORED = "turnguard_stored"
"""This header marks a message whose arguments are stored. Any other message stores them on delivery."""


class TooLarge(ValueError):
    """The arguments are over the limit."""


class Call(NamedTuple):
    """What every message of a lane has in common."""

    args: Sequence[Any]
    kwargs: dict[str, Any]
    routing: dict[str, Any]

    def dumps(self, serializer: str) -> str:
        content_type, encoding, body = serialization.dumps([list(self.args), self.kwargs], serializer)
        data = body.encode(encoding) if isinstance(body, str) else body
        if len(data) > ARGUMENT_BYTES:
            raise TooLarge(
                f"a TurnTask's arguments are stored with its run, and these take {len(data):,} bytes, where "
                f"the limit is {ARGUMENT_BYTES:,}; keep the data elsewhere, and pass its name"
            )
        stored = {"type": content_type, "encoding": encoding, "body": b64encode(data).decode()}
        return json.dumps({**stored, "routing": self.routing})

    @classmethod
    def loads(cls, payload: str, app: Celery) -> Self:
        """Refuse, as a worker does, a serializer that is not in the app's `accept_content`."""
        stored = json.loads(payload)
        accept = serialization.prepare_accept_content(app.conf.accept_content)
        body = b64decode(stored["body"])
        args, kwargs = serialization.loads(body, stored["type"], stored["encoding"], accept=accept)
        return cls(args, kwargs, stored["routing"])


def routing_of(task: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return where this process's `task_routes` and the task's own options send a message."""
    route = task.app.amqp.router.route(dict(task._get_exec_options()), task.name, args, kwargs, task)
    names = "queue", "exchange", "routing_key", "priority"
    return {name: getattr(route[name], "name", route[name]) for name in names if route.get(name) is not None}
