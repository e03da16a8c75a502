"""Keep leases alive while bodies run."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock, Thread

from guard import GuardError, GuardUnavailable, Turn

log = logging.getLogger("guard.celery")


class LeaseRenewer:
    """Renew the leases of a task's turns from one thread, so a short turn costs no thread and no call."""

    def __init__(self, lease: float) -> None:
        self._interval = lease / 4
        self._held: dict[Turn, Lock] = {}
        self._unreleased: set[Turn] = set()
        self._thread: Thread | None = None
        self._starting = Lock()

    @contextmanager
    def holding(self, turn: Turn) -> Iterator[None]:
        self._keep_running()
        renewing = self._held[turn] = Lock()
        try:
            yield
        finally:
            with renewing:  # a renewal that came after a release would take the lease back
                del self._held[turn]

    def release_later(self, turn: Turn) -> None:
        """Release a turn once Redis is back, which also reports the usage that it has not acknowledged."""
        self._unreleased.add(turn)

    def _keep_running(self) -> None:
        with self._starting:
            if not (self._thread and self._thread.is_alive()):  # no thread survives a fork
                self._thread = Thread(target=self._renew_forever, name="turnguard-leases", daemon=True)
                self._thread.start()

    def _renew_forever(self) -> None:
        while True:
            time.sleep(self._interval)
            for turn, renewing in self._held.copy().items():
                with renewing:
                    if turn in self._held:
                        _renew(turn)
            self._release_waiting()

    def _release_waiting(self) -> None:
        for turn in self._unreleased.copy():
            try:
                turn.release()
            except GuardUnavailable:
                return  # one timeout is enough
            except GuardError as refusal:  # which comes after the charge
                log.info("%r was released late: %s", turn, refusal)
            self._unreleased.discard(turn)


def _renew(turn: Turn) -> None:
    try:
        turn.renew()
    except GuardError as error:
        # The attempt hears of it at its own next call.
        log.info("the lease of %r was not renewed: %s", turn, error)
