"""Store what people have decided about tool calls that wait for them. A checkpoint names the calls."""

from workers.app import FLEET
from workers.transcripts import TTL, store


def record(run_id: str, checkpoint: str, is_approved: bool) -> None:
    """Store a decision. The first one stands."""
    store.set(_key(run_id, checkpoint), "yes" if is_approved else "no", ex=TTL, nx=True)


def decision(run_id: str, checkpoint: str) -> bool | None:
    answer = store.get(_key(run_id, checkpoint))
    return None if answer is None else answer == "yes"


def _key(run_id: str, checkpoint: str) -> str:
    return f"{FLEET}:approval:{run_id}:{checkpoint}"
