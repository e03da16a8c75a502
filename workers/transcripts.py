"""Store transcripts. Each attempt saves its own messages, and the guard's checkpoint names the winner."""

from datetime import timedelta

from celery import current_task
from pydantic import BaseModel
from redis import Redis

from guard import Turn
from workers.app import FLEET, URL
from workers.model import Message

TTL = timedelta(days=30)  # as long as a paused run lives

store = Redis.from_url(URL, decode_responses=True, socket_timeout=5, socket_connect_timeout=5)


class Step(BaseModel):
    """What one attempt added to the transcript that ends at `parent`."""

    parent: str | None
    messages: list[Message]
    lane: str
    number: int
    worker: str
    advice: list[str]


def save(turn: Turn, messages: list[Message]) -> str:
    """Store the attempt's messages, and return their checkpoint."""
    checkpoint = f"{turn.lane}:{turn.number}:{turn.attempt}"
    step = Step(
        parent=turn.checkpoint,
        messages=messages,
        lane=turn.lane,
        number=turn.number,
        worker=current_task.request.hostname or "",
        advice=[advice.kind for advice in turn.advice],
    )
    with store.pipeline() as transaction:
        transaction.hset(_key(turn.run_id), checkpoint, step.model_dump_json())
        transaction.expire(_key(turn.run_id), TTL)
        transaction.execute()
    return checkpoint


def load(run_id: str, checkpoint: str | None) -> list[Message]:
    """Return the transcript up to a checkpoint."""
    saved, chain = steps(run_id), []
    while checkpoint:
        chain.append(saved[checkpoint])
        checkpoint = chain[-1].parent
    return [message for step in reversed(chain) for message in step.messages]


def steps(run_id: str) -> dict[str, Step]:
    """Return what every attempt has saved, by checkpoint."""
    return {str(name): Step.model_validate_json(step) for name, step in store.hgetall(_key(run_id)).items()}


def _key(run_id: str) -> str:
    return f"{FLEET}:transcript:{run_id}"
