"""Store a lane's task with its run, and publish its turns."""

from collections.abc import Sequence
from typing import Any

from guard import Run, queues
from guard.integrations.celery._options import TaskWithOptions
from guard.integrations.celery._stored import STORED, Call, routing_of

type Address = tuple[str, str, str, int]
"""A message's first four arguments: the run's id and epoch, the lane, and the turn's number."""


class LaneTask(TaskWithOptions):
    """Hold what producers, deliveries and the sweep all need of a `TurnTask`."""

    def store(
        self, run: Run, lane: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> queues.Message | None:
        """Make this the lane's task, and return the turn to publish, unless the lane is over or paused."""
        payload = None
        if self.resend_after is not None:
            routing = routing_of(self, (run.id, "", lane, 1, *args), kwargs)
            payload = Call(args, kwargs, routing).dumps(self.serializer)
        return queues.register(run, lane, self.name, payload, self.resend_after)

    def publish_turn(
        self, address: Address, args: Sequence[Any], kwargs: dict[str, Any], **options: Any
    ) -> None:
        self.apply_async((*address, *args), kwargs, headers={STORED: "yes"}, **options)

    def publish_stored(self, message: queues.Message) -> None:
        call = Call.loads(message.payload or "", self.app)
        address = message.run_id, message.epoch, message.lane, message.number
        self.publish_turn(address, call.args, call.kwargs, **call.routing)
