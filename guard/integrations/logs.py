"""Writes events as standard log records: `Guard.from_url(url, on_event=log_event)`."""

import logging

from guard import Event, EventKind, Outcome

log = logging.getLogger("guard.events")

_TROUBLE = (EventKind.WARNING, EventKind.REPUBLISHED, EventKind.LANE_STOPPED)


def log_event(event: Event) -> None:
    """Warnings and stops are logged at WARNING, the rest at INFO. `record.turnguard` has the whole event."""
    outcome = event.details.get("outcome")
    is_trouble = event.kind in _TROUBLE or outcome not in (None, Outcome.COMPLETED)
    what = " ".join(filter(None, (event.kind, outcome, event.reason)))
    log.log(
        logging.WARNING if is_trouble else logging.INFO,
        "run %r: %s (lane %r, turn %s)%s",  # quoted, so that an id can't forge a line
        *(event.run_id, what, event.lane, event.turn, event.explanation and f": {event.explanation}"),
        extra={"turnguard": event.model_dump(mode="json")},
    )
